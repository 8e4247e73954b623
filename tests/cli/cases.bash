# SPDX-License-Identifier: BSD-3-Clause
# What the tests of programs share. A case is a function named test_*; run_cases runs each in a
# subshell and an empty directory of its own, and prints a TAP line for it.
# shellcheck shell=bash disable=SC2034

set -u
build=${WEFT_BUILD_DIR:?names the build directory}
weft=$build/bin/weft
examples=$build/examples
source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
patience=60
unset WEFT_TRANSPORT WEFT_LOG

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

skip() {
    echo "$1" >.skipped
    exit 0
}

need_storage() {
    [[ $(stat --file-system --format=%T .) != @(tmpfs|ramfs) ]] || skip 'the build is in memory'
}

need_a_path() {
    local status=0
    unshare --map-root-user true 2>err || skip "$(<err)"
    unshare --map-root-user "$build/bench/on-path" 1ms-1Mbit true 2>err || status=$?
    [[ $status != 77 ]] || skip "$(<err)"
}

# expect STATUS COMMAND...: runs the command, with its output in the files out and err.
expect() {
    local status=0
    timeout "$patience" "${@:2}" >out 2>err || status=$?
    [[ $status == "$1" ]] || fail "'${*:2}' exited with $status, not $1:" "$(cat out err)"
}

# has FILE REGEX
has() {
    grep -Eq -- "$2" "$1" || fail "no '$2' in $1:" "$(cat "$1")"
}

# has_lines FILE COUNT REGEX
has_lines() {
    [[ $(grep -Ec -- "$3" "$1") == "$2" ]] || fail "not $2 lines of '$3' in $1:" "$(cat "$1")"
}

is_empty() {
    [[ ! -s $1 ]] || fail "$1 is not empty:" "$(cat "$1")"
}

# refuses REGEX COMMAND...: bad usage, explained on standard error alone.
refuses() {
    expect 2 "${@:2}"
    has err "$1"
    is_empty out
}

# await COMMAND...: until the command succeeds.
await() {
    local deadline=$((SECONDS + patience))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" "$(tail ./*.log 2>/dev/null)"
        sleep 0.01
    done
}

# start NAME COMMAND...: runs it in the background with its output in NAME.log, and sets `pid`.
start() {
    : >"$1.log"
    "${@:2}" >>"$1.log" 2>&1 &
    pid=$!
}

# listen COMMAND...: starts a server, and sets `server` and `address`.
listen() {
    start server "$@"
    server=$pid
    await grep -q '^Listening at ' server.log
    address=$(sed -n 's/^Listening at //p' server.log)
}

has_ended() {
    local state
    { read -r _ _ state _ <"/proc/$1/stat"; } 2>/dev/null || return 0
    [[ $state == Z ]]
}

# finish STATUS PID
finish() {
    local status=0
    await has_ended "$2"
    wait "$2" || status=$?
    [[ $status == "$1" ]] || fail "process $2 exited with $status, not $1:" "$(tail ./*.log)"
}

# Sets `address` to one at which nothing listens any more.
find_deserted_address() {
    listen "$examples/echo_server" 127.0.0.1:0
    kill "$server"
    finish 143 "$server"
}

# Lays out a copy of the command under the prefix given.
install_under() {
    mkdir -p "$1/bin" "$1/lib/weft/compat"
    cp "$weft" "$1/bin"
    cp -P "$build"/lib/libweft.so* "$1/lib"
}

end_jobs() {
    local job
    for job in $(jobs -p); do
        kill -KILL "$job" 2>/dev/null || true
    done
}

run_cases() {
    local name title status=0
    scratch=$(mktemp -d "${cases_in:-$build}/cases.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    for name in $(compgen -A function test_); do
        title=${name#test_}
        # shellcheck disable=SC2053 # TEST_ONLY is a glob
        [[ $title == ${TEST_ONLY:-*} ]] || continue
        mkdir "$scratch/$name"
        # Not in an `if`, which would turn off `set -e` inside.
        (
            set -e
            trap end_jobs EXIT
            cd "$scratch/$name"
            "$name"
        ) >"$scratch/output" 2>&1
        # shellcheck disable=SC2181
        if [[ $? != 0 ]]; then
            echo "not ok - $title"
            sed 's/^/# /' "$scratch/output"
            status=1
        elif [[ -f $scratch/$name/.skipped ]]; then
            echo "ok - $title # SKIP $(cat "$scratch/$name/.skipped")"
        else
            echo "ok - $title"
        fi
    done
    return "$status"
}
