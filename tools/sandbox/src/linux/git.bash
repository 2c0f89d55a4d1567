#!/usr/bin/env bash
# Stands before git on the sandbox's PATH, so that git gives right results or fails before it changes anything.
#
# Git takes a file that it cannot write for a minor fault and goes on, and fails on a file that it cannot read.
# This script guards against mistakes only: the mounts are what protect those files.

# The real one is the next on PATH after this script, however that was reached.
real=
while read -r candidate; do
    if [[ $candidate -ef $0 ]]; then real=; else real=${real:-$candidate}; fi
done < <(type -ap git)
real=${real:-/usr/bin/git}
given=("$@")

options=()
while [[ $1 == -* ]]; do
    case $1 in
    -h | --help | -v | --version) exec "$real" "${given[@]}" ;;
    -C | -c | --git-dir | --work-tree | --namespace | --config-env)
        options+=("$1")
        shift
        ;;
    esac
    options+=("$1")
    shift
done

ask() {
    "$real" "${options[@]}" "$@" 2>/dev/null
}

is_covered() {
    case $1 in
    add | am | apply | branch | checkout | cherry-pick | commit | describe | diff | diff-files | diff-index) ;;
    fetch | grep | merge | pull | push | rebase | remote | reset | restore | revert | rm | stash | status) ;;
    switch | worktree) ;;
    *) return 1 ;;
    esac
}

if ! is_covered "$1"; then
    read -ra alias < <(ask config "alias.$1")
    is_covered "${alias[0]}" || exec "$real" "${given[@]}"
    set -- "${alias[@]}" "${@:2}"
fi
verb=$1
shift
arguments=("$@")

places=$(ask rev-parse --path-format=absolute --show-toplevel --git-path config --git-path index) ||
    exec "$real" "${given[@]}"
{ read -r top && read -r config && read -r index; } <<<"$places"
mapfile -t reserved <<<"${ROLECAST_RESERVED:-/dev/null}"

# Sorts the arguments into flags, the operands before `--`, and the paths after it.
flags=' '
operands=()
paths=()
new_branch=
while (($#)); do
    case $verb:$1 in
    *:--)
        paths=("${@:2}")
        break
        ;;
    checkout:-[bB] | checkout:-q[bB] | switch:-[cC] | switch:-q[cC])
        new_branch=$2
        shift
        ;;
    merge:-[mFsX] | pull:-[sX] | rebase:-[sXx] | cherry-pick:-[msX] | revert:-[msX] | stash:-m) shift ;;
    *:-) operands+=('@{-1}') ;;
    *:--onto=* | *:--source=*) operands+=("${1#*=}") ;;
    *:--*) flags+="${1%%=*} " ;;
    *:-*) for ((at = 1; at < ${#1}; at++)); do flags+="-${1:at:1} "; done ;;
    *) operands+=("$1") ;;
    esac
    shift
done

has() {
    local flag
    for flag; do
        [[ $flags == *" $flag "* ]] && return
    done
    return 1
}

refuse() {
    echo "git $verb: cannot change '$1': Read-only file system" >&2
    echo "Nothing was changed. $2" >&2
    exit 1
}

# Sets `entry` to the path, or to the nearest folder above it that can be seen.
find_entry() {
    entry=$1
    while [[ $entry == */* && ! -e $entry && ! -L $entry ]]; do
        entry=${entry%/*}
    done
}

is_protected() {
    local pattern
    find_entry "$1"
    if [[ $entry != "$1" ]]; then
        for pattern in "${reserved[@]}"; do
            [[ $1 == $pattern || $1 == $pattern/* ]] && return
        done
    fi
    # A link that leads out of the checkout can be replaced, although its target is read-only.
    [[ -e $entry && ! -w $entry && (! -L $entry || $(readlink -f "$entry") == "$top"/*) ]]
}

# Refuses if a file that a git command lists, from the top of the checkout, cannot be written.
require_writable() {
    local file
    while IFS= read -rd '' file; do
        # `apply --numstat` puts counts first.
        file=${file##*$'\t'}
        if [[ $file ]] && is_protected "$top/$file"; then
            refuse "$top/$file" "${remedy:-The sandbox protects that file, so this has to be run outside it.}"
        fi
    done < <(ask -c diff.relative=false "$@")
}

changes() {
    require_writable diff --name-only -z --no-renames --ignore-submodules "$@" -- "${paths[@]}"
}

# Sorts the operands into revisions and paths, as git does.
find_revisions() {
    local name found
    revisions=()
    for name in "${operands[@]}"; do
        if found=$(ask rev-parse --verify --quiet "$name^{commit}"); then
            revisions+=("$found")
        elif found=$(ask for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$name") && [[ $found ]]; then
            revisions+=("$found")
        else
            paths+=("$name")
        fi
    done
}

check_config() {
    case $verb in
    push) has -u --set-upstream ;;
    fetch | pull) has --set-upstream ;;
    branch) has -u --set-upstream-to --unset-upstream -t --track ;;
    checkout | switch | worktree) has -t --track ;;
    *) false ;;
    esac && refuse "$config" "An upstream cannot be set here: leave that option out, and name the remote and branch."
    case $verb:${operands[0]} in
    branch:*) has -m -M --move -c -C --copy && refuse "$config" "Make a new branch, and delete the old one." ;;
    remote:rename | remote:remove | remote:rm) refuse "$config" "Run this outside the sandbox." ;;
    esac
    # Git would claim to have set these too.
    given=(-c branch.autoSetupMerge=false -c push.autoSetupRemote=false "${given[@]}")
}

check_files() {
    local revision
    has --abort --continue --skip --quit --dry-run && return
    case $verb in
    checkout | switch)
        find_revisions
        if ((${#paths[@]})) || has -f --force --discard-changes; then
            [[ $new_branch || $verb == switch ]] && paths=()
            changes "${revisions[@]:0:1}"
        elif ((${#revisions[@]})); then
            changes HEAD "${revisions[0]}"
        fi
        ;;
    restore)
        has -S --staged && ! has -W --worktree && return
        find_revisions
        changes "${revisions[@]:0:1}"
        ;;
    reset)
        has --hard --merge --keep || return
        find_revisions
        changes "${revisions[0]:-HEAD}"
        ;;
    merge | rebase)
        find_revisions
        for revision in "${revisions[@]:-@{upstream\}}"; do
            if [[ $verb == merge ]]; then changes "HEAD...$revision"; else changes HEAD "$revision"; fi
        done
        ;;
    pull)
        # Only a fetch tells what would come. If it fails, the pull fails the same way.
        ask fetch --quiet "${operands[@]}" </dev/null || return
        changes HEAD...FETCH_HEAD
        if has -r --rebase || [[ $(ask config pull.rebase) == [tmi]* ]]; then
            ask merge-base --is-ancestor FETCH_HEAD HEAD || changes HEAD FETCH_HEAD
        fi
        ;;
    cherry-pick | revert)
        require_writable log --no-walk --format= --name-only -z --no-renames "${operands[@]}" --
        ;;
    rm)
        has --cached || require_writable ls-files -z --full-name -- "${operands[@]}" "${paths[@]}"
        ;;
    apply)
        has --cached --check --stat --numstat --summary && return
        if [[ ! ${operands[*]}${paths[*]} || ${operands[0]} == '@{-1}' ]]; then
            # The patch comes as input, and is needed twice.
            local patch
            patch=$(mktemp) && cat >"$patch" || exit
            exec <"$patch" 3<"$patch"
            rm "$patch"
            require_writable apply --numstat -z "${arguments[@]}" <&3
        elif [[ -f ${operands[0]:-${paths[0]}} ]]; then
            require_writable apply --numstat -z "${arguments[@]}"
        fi
        ;;
    stash)
        case ${operands[0]:-push} in
        push | save)
            [[ ${operands[0]} == push ]] && paths+=("${operands[@]:1}")
            changes HEAD
            if has -u --include-untracked -a --all; then
                require_writable ls-files -z --full-name --others --exclude-standard -- "${paths[@]:-:/}"
            fi
            ;;
        pop | apply) require_writable stash show --name-only -z --no-renames -u "${operands[@]:1}" ;;
        esac
        ;;
    worktree)
        [[ ${operands[0]} == remove ]] || return
        local options=("${options[@]}" -C "${operands[1]:-${paths[0]}}") top
        local remedy="Remove it with the git_worktree tool."
        top=$(ask rev-parse --show-toplevel) && require_writable ls-files -z --cached --others
        ;;
    esac
}

# Makes git take the tracked files that it cannot read as unchanged. The marks go in a copy of the index, since in the
# real one they would hide the user's own changes if this script were killed.
hide_closed_files() {
    local file
    closed=()
    [[ $GIT_INDEX_FILE || ! -f $index || $verb =~ ^(branch|fetch|push|remote|worktree)$ ]] && return
    while IFS= read -rd '' file; do
        find_entry "$top/$file"
        [[ -e $entry && ! -L $entry && ! -r $entry ]] && closed+=("$file")
    done < <(ask -C "$top" ls-files -z --modified)
    ((${#closed[@]})) || return

    copy=$(mktemp) && cp -p "$index" "$copy" || exit
    trap 'rm -f "$copy"' EXIT
    export GIT_INDEX_FILE=$copy
    mark --skip-worktree
    before=$(staged)
}

mark() {
    printf '%s\0' "${closed[@]}" | ask -C "$top" update-index "$1" -z --stdin
}

staged() {
    ask -C "$top" ls-files --stage | cksum
}

# Puts the copy in the index's place, under git's own lock.
store_index() {
    mark --no-skip-worktree && (set -C && : >"$index.lock") && cp -p "$copy" "$index.lock" && mv "$index.lock" "$index"
}

[[ -w $config ]] || check_config
hide_closed_files
check_files
((${#closed[@]})) || exec "$real" "${given[@]}"

"$real" "${given[@]}"
code=$?
if [[ $(staged) != "$before" ]] && ! store_index; then
    echo "git $verb: the index was not updated. When no other git is running, run git reset." >&2
    exit 1
fi
exit $code
