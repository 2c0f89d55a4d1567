#!/usr/bin/env bash
# Times `sync` of 500 skills from a registry on disk, cold and with nothing to do, beside copying the same folders.
set -euo pipefail
rolecast=$(realpath "${1:?usage: benches/sync.sh BINARY [SKILLS]}")
count=${2:-500}
rounds=7
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export HOME=$scratch ROLECAST_HOME=$scratch/state
mkdir "$scratch"/{state,workspace}
cd "$scratch/workspace"

# Three files a skill, about 12 kB together.
names=()
for ((n = 0; n < count; n++)); do
    names+=("skill-$n")
    folder=../source/skill-$n
    mkdir -p "$folder"/{references,scripts}
    printf -- '---\ndescription: Does job %d.\nversion: 1.0.0\nallowed-tools: read\n---\n' $n > "$folder/SKILL.md"
    printf "Step %d of job $n: read the file, and say what it holds.\n" {1..75} >> "$folder/SKILL.md"
    printf "Fact %d about job $n, which the skill looks up when needed.\n" {1..125} > "$folder/references/facts.md"
    printf "echo part %d of job $n\n" {1..25} > "$folder/scripts/run.sh"
done
printf '[registries]\nbench = "../registry"\n' > "$ROLECAST_HOME/rolecast.toml"
"$rolecast" publish ../source/* --to bench > /dev/null
"$rolecast" add --yes "${names[@]}" > /dev/null 2> ../log || { cat ../log; exit 1; }

timed() {
    local start=${EPOCHREALTIME/[.,]/}
    "${@:2}" 2> ../log || { cat ../log; exit 1; }
    echo $((${EPOCHREALTIME/[.,]/} - start)) >> "../$1.times"
}
for ((round = 0; round < rounds; round++)); do
    rm -rf ../copy .agents .rolecast
    timed copy cp -r ../source ../copy
    timed cold "$rolecast" sync --locked
    timed idle "$rolecast" sync --locked
done
diff -r ../source .agents/skills

median() { sort -n "../$1.times" | sed -n "$((rounds / 2 + 1))p"; }
row() {
    awk -v label="$2" -v own="$(median "$1")" -v copy="$(median copy)" \
        'BEGIN { printf "%-22s %8.1f ms  %5.2f x copying\n", label, own / 1000, own / copy }'
}
echo "$count skills, median of $rounds rounds"
row copy 'cp -r'
row cold 'sync, cold'
row idle 'sync, nothing to do'
