#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the chat example. Usage: chat.sh TRANSPORT
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
export WEFT_TRANSPORT=$1
declare -A pids inputs

open_room() {
    listen env TMPDIR=. "$examples/chat_server" 127.0.0.1:0
}

# hears NAME REGEX
hears() {
    await grep -Eq -- "$2" "$1.log"
}

# join NAME [COMMAND...]: a member that works in the folder NAME and takes its input from `say`.
join() {
    local input
    mkdir "$1"
    mkfifo "$1.in"
    exec {input}<>"$1.in"
    : >"$1.log"
    env -C "$1" "${@:2}" "$examples/chat_client" "$address" "$1" <"$1.in" >>"$1.log" 2>&1 &
    pids[$1]=$! inputs[$1]=$input
    hears "$1" "^\* $1 has joined"
}

# say NAME LINE...
say() {
    printf '%s\n' "${@:2}" >&"${inputs[$1]}"
}

# holds FOLDER NAMES
holds() {
    [[ $(LC_ALL=C ls -Am "$1") == "$2" ]] || fail "$1 holds: $(ls -Am "$1")"
}

test_lines_reach_all_other_members_in_order() {
    open_room
    for name in m{1..8}; do
        join "$name"
    done
    { seq 2000 && printf 'windows\r\n\033[2J\nunended'; } >speech
    expect 0 "$examples/chat_client" "$address" speaker <speech
    say m1 hello /quit unsaid
    finish 0 "${pids[m1]}"
    has_lines m1.log 0 '^m1:'
    for name in m{2..8}; do
        hears "$name" '^\* m1 has left$'
        hears "$name" '^\* speaker has left$'
        has_lines "$name.log" 1 '^m1:'
        cmp <(sed -n 's/^speaker: //p' "$name.log") <(seq 2000 && printf 'windows\n?[2J\nunended\n')
    done
}

test_files_cross_and_replace_nothing() {
    open_room
    join ann
    join bob
    join cy
    head -c 3000001 /dev/urandom >'first one'
    head -c 2000000 /dev/urandom >second
    : >.empty
    echo precious >cy/second
    say ann '/file ../first one' '/file ../.empty'
    say bob '/file ../second'
    hears ann 'saved second from bob, 2000000 bytes'
    hears bob 'saved _empty from ann, 0 bytes'
    hears cy 'saved _empty'
    hears cy 'saved second.1 '
    holds cy '_empty, first one, second, second.1'
    has cy/second '^precious$'
    cmp second ann/second
    cmp second cy/second.1
    cmp 'first one' 'bob/first one'
    cmp 'first one' 'cy/first one'
}

test_a_stopped_or_killed_member_holds_up_nobody() {
    open_room
    for name in ann bob stopped killed; do
        join $name
    done
    head -c 20000000 /dev/urandom >large
    kill -STOP "${pids[stopped]}" "${pids[killed]}"
    say ann '/file ../large' 'after the file'
    hears bob 'ann: after the file'
    cmp large bob/large

    kill -KILL "${pids[killed]}"
    hears bob "killed has left: the peer's process ended"
    kill -CONT "${pids[stopped]}"
    hears stopped 'ann: after the file'
    cmp large stopped/large
}

test_half_a_file_is_not_kept() {
    open_room
    join ann
    join bob
    join cramped prlimit --fsize=100000
    truncate --size 1T endless
    say ann '/file ../endless'
    hears bob 'ann is sending endless'
    hears cramped 'endless from ann is not saved: File too large'
    kill -KILL "${pids[ann]}"
    hears bob 'endless from ann is not saved: the sender has left'
    holds bob ''
    holds cramped ''
}

test_mistakes_are_explained() {
    refuses '^Usage: chat_client' "$examples/chat_client"
    refuses '^Usage: chat_server' "$examples/chat_server" --help
    expect 1 env TMPDIR=absent "$examples/chat_server" 127.0.0.1:0
    has err 'cannot create absent/'
    open_room
    join ann
    expect 1 "$examples/chat_client" "$address" ann </dev/null
    has err 'that name is taken'
    for name in '' "$(printf %032d 0)"; do
        expect 1 "$examples/chat_client" "$address" "$name" </dev/null
        has err '1 to 31 bytes'
    done
    expect 1 "$examples/echo_client" "$address"
    expect 1 "$examples/chat_client" "$address" bob <<<$'/file absent\n/file .\nstill here'
    has err "cannot send 'absent': No such file"
    has err "cannot send '.': not a regular file"
    hears ann 'bob: still here'

    kill "$server"
    finish 1 "${pids[ann]}"
    has ann.log "the peer's process ended"
}

run_cases
