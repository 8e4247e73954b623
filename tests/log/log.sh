#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the replicated log in examples/log. Usage: log.sh TRANSPORT; SEED repeats the kills.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
export WEFT_TRANSPORT=${1:?names the transport}

records_offset=4096

start_replica() {
    need_storage
    listen "$examples/log_replica" "${address:-127.0.0.1:0}" replica
}

stop() {
    kill -KILL "$1"
    finish 137 "$1"
}

# append STATUS [FILE]: runs log_append on standard input.
append() {
    expect "$1" "$examples/log_append" "${2:-primary}" "$address"
}

# both_hold: exactly what is on standard input.
both_hold() {
    cat >expected
    "$examples/log_print" primary | cmp - expected
    "$examples/log_print" replica | cmp - expected
}

# records TAG: without end, each unlike any other, and some longer than a page.
records() {
    awk -v tag="$1" 'BEGIN {
        for (filler = tag; length(filler) < 6000;) filler = filler filler
        for (i = 1; ; i++) print tag, i, substr(filler, 1, i % 50 ? i % 97 : 5000)
    }'
}

# Passes lines on at a pace that keeps the writer busy and does not fill the log.
trickle() {
    local line
    exec 3<>silence
    while IFS= read -r line && printf '%s\n' "$line"; do
        read -r -t 0.0003 -u 3 || true
    done
}

# start_writer TAG: its acknowledgements go to TAG.log.
start_writer() {
    [[ -p silence ]] || mkfifo silence
    : >"$1.log"
    "$examples/log_append" primary "$address" < <(records "$1" | trickle) >>"$1.log" 2>>err.log &
    writer=$!
    tag=$1
}

has_more_lines() {
    (($(wc -l <"$1") > $2))
}

await_progress() {
    await has_more_lines "$tag.log" $(($(wc -l <"$tag.log") + 1))
}

pause_at_random() {
    sleep "0.0$((RANDOM % 3))$((RANDOM % 10))$((RANDOM % 10))"
}

# holds_acknowledged FILE TAG: each record that the writer TAG acknowledged is there, in its place.
holds_acknowledged() {
    local first last
    [[ -s $2.log ]] || return 0
    first=$(head -n 1 "$2.log" | cut -d ' ' -f 2)
    last=$(tail -n 1 "$2.log" | cut -d ' ' -f 2)
    cmp <("$examples/log_print" "$1" | tail -n "+$((first + 1))" | head -n $((last - first))) \
        <(records "$2" | head -n $((last - first))) || fail "$1 lacks records of $2"
}

# holds_whole_records FILE: of each writer, its first so many, and nothing else.
holds_whole_records() {
    local count name
    "$examples/log_print" "$1" >held
    cut -d ' ' -f 1 held | uniq -c | while read -r count name; do
        records "$name" | head -n "$count"
    done | cmp - held || fail "$1 has torn or misplaced records"
}

test_no_acknowledged_record_is_lost_when_either_side_is_killed() {
    local round victim file
    RANDOM=${SEED:=$$}
    echo "SEED=$SEED"
    start_replica
    start_writer w0
    for round in {1..30}; do
        # One kill in four may hit a side that is still starting or resuming.
        ((RANDOM % 4 == 0)) || await_progress
        pause_at_random
        victim=$((round % 3))
        [[ $victim == 0 ]] || stop "$server"
        [[ $victim == 1 ]] || stop "$writer"
        # Before resuming can mend either copy from the other.
        holds_acknowledged replica "$tag"
        holds_acknowledged primary "$tag"
        [[ $victim == 0 ]] || start_replica
        [[ $victim == 1 ]] || start_writer "w$round"
    done
    await_progress
    stop "$writer"

    append 0 </dev/null
    holds_whole_records replica
    both_hold <held
    has out "^Stored $(wc -l <held)$"
    for file in w*.log; do
        holds_acknowledged replica "${file%.log}"
    done
}

# dirty_kilobytes PID FILE: of its mapping of the file.
dirty_kilobytes() {
    awk -v file="$PWD/$2" '/^[0-9a-f]+-/ { ours = index($0, file); found += ours }
        ours && /_Dirty:/ { dirty += $2 } END { print found ? dirty : "unmapped" }' "/proc/$1/smaps"
}

test_acknowledged_records_are_synced_on_both_sides() {
    start_replica
    mkfifo input
    "$examples/log_append" primary "$address" <input >writer.log &
    writer=$!
    exec 3>input
    seq 5000 >&3
    await grep -q '^Stored 5000$' writer.log
    [[ $(dirty_kilobytes "$server" replica) == 0 ]] || fail 'the replica has not synced'
    [[ $(dirty_kilobytes "$writer" primary) == 0 ]] || fail 'the primary has not synced'
    exec 3>&-
    finish 0 "$writer"
}

test_a_torn_tail_is_ignored_and_overwritten() {
    start_replica
    echo one | append 0
    for file in primary replica; do
        printf 'half of\nan append' |
            dd of=$file bs=1 seek=$((records_offset + 4)) conv=notrunc status=none
    done
    echo one | both_hold
    echo two | append 0
    printf 'one\ntwo\n' | both_hold
}

test_a_lost_copy_is_restored_from_the_other() {
    start_replica
    seq 100000 | append 0
    rm primary
    echo 100001 | append 0
    [[ $(<out) == $'Stored 100000\nStored 100001' ]] || fail "$(<out)"
    stop "$server"
    rm replica
    start_replica
    append 0 </dev/null
    seq 100001 | both_hold
}

test_the_replica_of_another_log_is_left_alone() {
    start_replica
    echo theirs | append 0 other
    stop "$server"
    rm replica
    start_replica
    echo ours | append 0
    echo more | append 1 other
    has err 'keeps another log'
    expect 1 "$examples/echo_client" "$address"
    has err rejected
    echo ours | both_hold
}

test_a_writer_that_was_replaced_cannot_undo_the_work_of_the_next() {
    start_replica
    mkfifo input
    "$examples/log_append" old "$address" <input >old.log 2>&1 &
    writer=$!
    exec 3>input
    echo one >&3
    await grep -q '^Stored 1$' old.log
    echo two | append 0
    echo late >&3
    finish 1 "$writer"
    has old.log 'keeps another log'
    printf 'one\ntwo\n' | both_hold
}

test_bad_input_is_explained_and_loses_nothing() {
    start_replica
    printf 'one\nhalf' | append 1
    has err 'no newline'
    head -c 70000 /dev/zero | append 1
    has err 'longer than 65536'
    append 1 replica </dev/null
    has err 'another program'
    echo one | both_hold

    echo 'not a log, and precious' >precious
    head -c $((records_offset + 2)) primary >short
    for file in precious short; do
        cp $file before
        append 1 $file </dev/null
        has err 'not a log, or was cut short'
        cmp $file before
    done
    expect 1 "$examples/log_print" .
    has err 'not a regular file'
    refuses '^Usage: log_append' "$examples/log_append"
    refuses '^Usage: log_replica' "$examples/log_replica"
    refuses '^Usage: log_print' "$examples/log_print"
}

test_a_full_log_takes_no_more() {
    start_replica
    echo one | append 0
    # Two bytes short of the capacity of 64 MiB.
    printf '\xfe\xff\xff\x03' | dd of=primary bs=1 seek=8 conv=notrunc status=none
    echo x | append 0
    echo y | append 1
    has err 'the log is full'
    cmp <("$examples/log_print" replica | tail -c 2) <(echo x)
}

run_cases
