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
    archive | bundle | checkout-index | clone | fast-export | format-patch | merge-tree | unpack-file) ;;
    annotate | blame | cat-file | clean | log | show | switch | worktree) ;;
    *) return 1 ;;
    esac
}

# Aliases may name each other, also in a loop.
for ((depth = 0; depth < 10; depth++)); do
    is_covered "$1" && break
    alias=$(ask config "alias.$1") || exec "$real" "${given[@]}"
    if [[ $alias == '!'* ]]; then
        # Git puts its own folder first on the PATH of a shell alias.
        given=("${options[@]}" -c "alias.$1=!PATH='${0%/*}':\$PATH; ${alias:1}" "${given[@]:${#options[@]}}")
        exec "$real" "${given[@]}"
    fi
    read -ra words <<<"$alias"
    set -- "${words[@]}" "${@:2}"
done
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
traced=()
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
    merge:-[mFsX] | pull:-[sX] | rebase:-[sXx] | cherry-pick:-[msX] | revert:-[msX] | stash:-m | clean:-e) shift ;;
    archive:-o | archive:--output | archive:--format | archive:--prefix | format-patch:-o | clone:-[bo]) shift ;;
    log:-L) traced+=("${2##*:}") && shift ;;
    log:-L*) traced+=("${1##*:}") ;;
    log:-[SG]?* | diff:-[SG]?* | grep:-e?*) ;;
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

# Of the paths on its input, from the top of the checkout, it prints those that are closed to reading.
only_closed() {
    ask -C "$top" check-attr -z --stdin rolecast-closed | tr '\0' '\n' | paste - - - | sed -n 's/\trolecast-closed\tset$//p'
}

# No mount covers a closed file that git has just made, so nothing may follow git in the same command.
require_last_if_closed() {
    # Its parent is then the sandbox's own first process. Without namespaces, that is the session's leader.
    local about
    read -r about </proc/$$/stat && read -ra about <<<"${about##*) }"
    ((PPID == 1 || PPID == about[3])) && return
    local file
    read -r file < <(only_closed) || return 0
    echo "git $verb: it would check out '$file', which is closed, and the rest of this command could read that." >&2
    echo "Nothing was changed. Run this git command alone, with no pipe, redirection or command after it." >&2
    exit 1
}

# Refuses if a file that a git command lists, from the top of the checkout, cannot be written.
require_writable() {
    local file missing=()
    while IFS= read -rd '' file; do
        # `apply --numstat` puts counts first.
        file=${file##*$'\t'}
        if [[ $file ]] && is_protected "$top/$file"; then
            refuse "$top/$file" "${remedy:-The sandbox protects that file, so this has to be run outside it.}"
        fi
        [[ $file && ! -e $top/$file ]] && missing+=("$file")
    done < <(ask -c diff.relative=false "$@")
    ((${#missing[@]} == 0)) || require_last_if_closed < <(printf '%s\0' "${missing[@]}")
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

# Sets `mounts` to the entries of the checkout that cannot be removed, and `placeholders` to patterns for those that
# hold no file.
find_mounts() {
    local point
    mounts=()
    placeholders=()
    while read -r _ _ _ _ point _; do
        printf -v point %b "${point//\\/\\0}"
        [[ $point == "$top"/* && $point != "$top"/.git/* ]] || continue
        mounts+=("$point")
        if [[ -d $point && -r $point && ! $(find "$point" ! -type d -print -quit 2>&1) ]]; then
            placeholders+=("$(sed 's/[][*? \\]/\\&/g' <<<"${point#"$top"}")/")
        fi
    done </proc/self/mountinfo
}

# Refuses if `git clean` with these arguments would stop half way.
require_removable() {
    local argument line file point prefix dry=()
    prefix=$(ask rev-parse --show-prefix)
    for argument; do
        [[ $argument == -- ]] && break
        dry+=("$argument")
    done
    shift ${#dry[@]}
    while IFS= read -r line; do
        [[ $line == 'Would remove '* ]] || continue
        file=$(realpath -ms "$top/$prefix${line#Would remove }")
        for point in "${mounts[@]}"; do
            if [[ $point == "$file" || $point == "$file"/* || ! -w ${file%/*} ]]; then
                refuse "$file" "The sandbox protects it or a part of it: name the other paths, or run this outside."
            fi
        done
    done < <(LC_ALL=C ask -c core.quotePath=false clean "${dry[@]}" --dry-run --no-quiet "$@" </dev/null)
}

# Makes `git clean` pass over the placeholders.
prepare_clean() {
    local pattern negation spared=()
    find_mounts
    # With -X, only ignored files go.
    has -X && negation='!'
    for pattern in "${placeholders[@]}"; do
        spared+=(-e "$negation$pattern")
    done
    arguments=("${spared[@]}" "${arguments[@]}")
    given=("${options[@]}" clean "${arguments[@]}")
    has -n --dry-run || require_removable "${arguments[@]}"
}

# Does the same for the `git clean` that `git stash -u` runs, which takes no arguments from us.
prepare_stash() {
    local own all=()
    find_mounts
    own=$(ask config --path core.excludesFile) || own=${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore
    [[ $own == /* ]] || own=$top/$own
    excludes=$(mktemp) || exit
    { cat "$own" 2>/dev/null; printf '\n%s' "${placeholders[@]}"; } >"$excludes"
    given=("${options[@]}" -c "core.excludesFile=$excludes" "${given[@]:${#options[@]}}")
    local options=("${options[@]}" -c "core.excludesFile=$excludes")
    has -a --all && all=(-x)
    require_removable -d "${all[@]}" -- :/
}

hooks_folder() {
    local folder
    folder=$(ask config --path core.hooksPath) || folder=${config%/*}/hooks
    [[ $folder == /* ]] || folder=$top/$folder
    echo "$folder"
}

# Whether a hook may set the uncommitted changes aside. Many pre-commit hooks do, and the pre-commit framework does at
# every stage.
has_stashing_hook() {
    local names name hook folder
    case $verb in
    commit) names='pre-commit commit-msg prepare-commit-msg post-commit' ;;
    merge | pull) names='pre-merge-commit commit-msg prepare-commit-msg post-merge' ;;
    cherry-pick | revert) names='prepare-commit-msg post-commit' ;;
    rebase) names='pre-rebase post-checkout post-rewrite' ;;
    checkout | switch) names=post-checkout ;;
    push) names=pre-push ;;
    *) return 1 ;;
    esac
    local no_verify=(--no-verify)
    [[ $verb == commit ]] && no_verify+=(-n)
    folder=$(hooks_folder)
    for name in $names; do
        hook=$folder/$name
        [[ $name == pre-* || $name == commit-msg ]] && has "${no_verify[@]}" && continue
        [[ -x $hook ]] && { [[ $name == pre-commit ]] || grep -qs 'pre.commit' "$hook"; } && return
    done
    return 1
}

has_autostash() {
    [[ $verb =~ ^(merge|pull|rebase)$ ]] && ! has --no-autostash || return
    has --autostash || ask config --type=bool --get-regexp '^(merge|pull|rebase)\.autostash$' | grep -q true
}

# What sets changes aside does not pass through this script, and would stop half way at a protected file.
check_stashing() {
    has --abort --continue --skip --quit --dry-run && return
    has_autostash || has_stashing_hook || return
    local paths=() remedy="A hook or autostash would set its changes aside with the rest, and could not put them back."
    remedy+=" Ask the user to commit or stash that file."
    changes HEAD
}

# Git skips a hook that it cannot reach, so a commit or a push would pass unchecked.
check_hooks() {
    local names name hook
    case $verb in
    commit) names='pre-commit prepare-commit-msg commit-msg' ;;
    merge | pull) names='pre-merge-commit prepare-commit-msg commit-msg pre-rebase' ;;
    rebase) names=pre-rebase ;;
    push) names=pre-push ;;
    am) names='applypatch-msg pre-applypatch' ;;
    *) return ;;
    esac
    has --abort --quit && return
    local folder
    folder=$(hooks_folder)
    for name in $names; do
        hook=$folder/$name
        find_entry "$hook"
        [[ -r $entry ]] && continue
        echo "git $verb: cannot run the hook '$(readlink -m "$hook")': Permission denied" >&2
        echo "Nothing was changed. $hook is closed in the sandbox, or is a link that leads nowhere." >&2
        exit 1
    done
}

refuse_to_show() {
    echo "git $verb: cannot show '$1'$2: Permission denied" >&2
    exit 1
}

# Prints the paths of all that git has stored, or of the one object with this id.
stored_paths() {
    ask rev-list --objects --all --reflog --indexed-objects | sed -n "s/^$1[0-9a-f]* //p" | tr '\n' '\0'
}

# Attributes keep a closed file out of diffs, but these forms print it whole.
check_shown() {
    local name file files=("${traced[@]}")
    for name in "${operands[@]}" "${paths[@]}"; do
        if [[ $verb == blame || $verb == annotate ]]; then
            files+=("$name")
        elif [[ $verb == log || $verb == grep ]]; then
            break
        elif [[ $name == *:* ]]; then
            file=${name#:[0-3]}
            file=${file#*:}
            [[ $file == ./* || $file == ../* ]] || file=$top/$file
            files+=("$file")
        elif [[ $name =~ ^[0-9a-f]{4,64}$ && $(ask cat-file -t "$name") == blob ]]; then
            read -r file < <(stored_paths "$name" | only_closed) && refuse_to_show "$file"
        fi
    done
    for file in "${files[@]}"; do
        [[ $(ask check-attr rolecast-closed -- "$file") == *': set' ]] && refuse_to_show "$file"
    done
    if has -a --text && read -r file < <(stored_paths | only_closed); then
        refuse_to_show "$file" ", which --text could print"
    fi
}

# Refuses if one of the paths on its input is closed.
require_open() {
    local file
    read -r file < <(only_closed) || return 0
    echo "git $verb: it would copy '$file', which is closed: Permission denied" >&2
    echo "${1//FILE/$file}" >&2
    exit 1
}

# These make copies, which no mount would cover.
check_copied() {
    local remedy="Leave it out, as with -- . ':!FILE'" outside="Run this outside the sandbox." source
    case $verb in
    archive)
        has --remote --list -l && return
        require_open "$remedy" < <(ask diff-tree -r -z --name-only "$(ask hash-object -t tree /dev/null)" \
            "${operands[0]}" -- "${operands[@]:1}" "${paths[@]}")
        ;;
    clone)
        # Only the repository around the command is known to have closed files.
        for source in "${operands[@]}" "${paths[@]}"; do
            [[ $(realpath -m "${source#file://}") =~ ^"$top"(/.git)?$ ]] &&
                require_open "Use git worktree add, or run this outside the sandbox." < <(stored_paths)
        done
        ;;
    format-patch)
        has --no-binary && return
        # Its options are those of `log`, but one revision alone stands for all that came after it.
        local range=("${operands[@]}") count
        count=$(printf '%s\n' "${arguments[@]}" | grep -m 1 -E '^-[0-9]+$')
        [[ ! $count && ${#range[@]} == 1 && $range != *[.^][.!]* ]] && ! has --root && range=("$range..")
        require_open "$remedy" < <(ask log --format= --name-only -z --no-renames $count "${range[@]}" -- "${paths[@]}")
        ;;
    diff | log | show)
        has --binary && require_open "$remedy" < <(ask "$verb" --name-only -z --format= "${operands[@]}" \
            $(has --cached --staged && echo --cached) -- "${paths[@]}")
        ;;
    cat-file) has --batch --batch-command && require_open "Name one file, as in git show HEAD:PATH." < <(stored_paths) ;;
    bundle) [[ ${operands[0]} == create ]] && require_open "$outside" < <(stored_paths) ;;
    # With three trees, it prints the merged text.
    merge-tree) ((${#operands[@]} == 3)) && require_open "Use git merge-tree --write-tree." < <(stored_paths) ;;
    checkout-index | fast-export | unpack-file) require_open "$outside" < <(stored_paths) ;;
    esac
}

# Git deletes the branch, and then complains that it cannot tidy its config, even if that has nothing on the branch.
delete_branch() {
    local name code
    { LC_ALL=C "$real" "${given[@]}" 2>&1 >&3 | grep -v 'config[- ]file' >&2; code=${PIPESTATUS[0]}; } 3>&1
    for name in "${operands[@]}"; do
        if ! ask show-ref --quiet "refs/heads/$name" && ask config "branch.$name.merge" >/dev/null; then
            echo "note: the upstream of $name stays in .git/config, which the sandbox protects." >&2
        fi
    done
    exit "$code"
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
    options=(-c branch.autoSetupMerge=false -c push.autoSetupRemote=false "${options[@]}")
    given=("${options[@]:0:4}" "${given[@]}")
    [[ $verb == branch ]] && has -d -D --delete && delete_branch
}

check_files() {
    local revision
    [[ $verb != clean ]] && has --abort --continue --skip --quit --dry-run && return
    case $verb in
    clean) prepare_clean ;;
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
                ((${#paths[@]})) || prepare_stash
            fi
            ;;
        pop | apply) require_writable stash show --name-only -z --no-renames -u "${operands[@]:1}" ;;
        esac
        ;;
    worktree)
        if [[ ${operands[0]} == add ]]; then
            # The last operand is the commit, if one is given.
            revision=$(printf '%s\n' "${operands[@]}" "${paths[@]}" | tail -n 1)
            revision=$(ask rev-parse --verify --quiet "$revision^{commit}") || revision=HEAD
            require_last_if_closed < <(ask ls-tree -rz --name-only --full-tree "$revision")
        fi
        [[ ${operands[0]} == remove ]] || return
        local options=("${options[@]}" -C "${operands[1]:-${paths[0]}}") top
        local remedy="Remove it with the git_worktree tool."
        top=$(ask rev-parse --show-toplevel) && require_writable ls-files -z --cached --others
        ;;
    esac
}

# Without namespaces, a copy that lacks its secrets has the real file's mode, and is known by its filter.
is_redacted() {
    [[ $0 != /dev/* && $(ask -C "$top" check-attr filter -- "$1") == *': rolecast-redacted' ]]
}

# Makes git take the tracked files that it cannot read as unchanged. The marks go in a copy of the index, since in the
# real one they would hide the user's own changes if this script were killed.
hide_closed_files() {
    local file
    closed=()
    [[ $GIT_INDEX_FILE || ! -f $index || $verb =~ ^(branch|clean|fetch|push|remote|worktree)$ ]] && return
    # This reads no file, and would pass over the marked ones.
    [[ $verb == rm ]] && has --cached && return
    while IFS= read -rd '' file; do
        find_entry "$top/$file"
        [[ -e $entry && ! -L $entry && (! -r $entry || (-f $entry && -k $entry)) ]] || is_redacted "$file" &&
            closed+=("$file")
    done < <(ask -C "$top" -c filter.rolecast-redacted.clean='echo differs' ls-files -z --modified)
    ((${#closed[@]})) || return

    copy=$(mktemp) && cp -p "$index" "$copy" || exit
    export GIT_INDEX_FILE=$copy
    mark --skip-worktree
    before=$(staged)
    has -z && return
    [[ $verb == diff ]] && has --cached --staged && return
    [[ $verb == describe ]] && ! has --dirty && return
    if [[ $verb =~ ^(commit|describe|diff|restore|stash|status)$ || ($verb == checkout && ${paths[*]}) ]] || has --hard; then
        local listed="${closed[*]:0:5}"
        ((${#closed[@]} > 5)) && listed+=' and more'
        echo "note: git $verb leaves out any unstaged changes to files that the sandbox closes: $listed" >&2
    fi
}

# Git may have taken some of them out of the index.
mark() {
    ask -C "$top" --literal-pathspecs ls-files -z -- "${closed[@]}" | ask -C "$top" update-index "$1" -z --stdin
}

staged() {
    ask -C "$top" ls-files --stage | cksum
}

# Puts the copy in the index's place, under git's own lock.
store_index() {
    mark --no-skip-worktree && (set -C && : >"$index.lock") && cp -p "$copy" "$index.lock" && mv "$index.lock" "$index"
}

check_copied
case $verb in
archive | bundle | checkout-index | clone | fast-export | format-patch | merge-tree | unpack-file) exec "$real" "${given[@]}" ;;
annotate | blame | cat-file | log | show)
    check_shown
    exec "$real" "${given[@]}"
    ;;
diff | grep) check_shown ;;
esac

copy=
excludes=
trap '[[ $copy$excludes ]] && rm -f "$copy" "$excludes"' EXIT
# An interrupted hook still needs the copy of the index, to put back what it set aside.
trap 'trap - EXIT; exit 130' INT
[[ -w $config ]] || check_config
check_hooks
hide_closed_files
check_stashing
check_files
[[ $copy$excludes ]] || exec "$real" "${given[@]}"

"$real" "${given[@]}"
code=$?
if [[ $copy && $(staged) != "$before" ]] && ! store_index; then
    echo "git $verb: the index was not updated. When no other git is running, run git reset." >&2
    exit 1
fi
exit $code
