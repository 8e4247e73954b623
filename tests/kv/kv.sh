#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the key-value server in examples/kv. Usage: kv.sh TRANSPORT
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
export WEFT_TRANSPORT=$1
large=$((10 << 20))

open_store() {
    listen "$examples/kv_server" 127.0.0.1:0
    client=("$examples/kv_client" "$address")
}

# put KEY BYTES: a random value, which is also kept in the file KEY.
put() {
    head -c "$2" /dev/urandom >"$1"
    # shellcheck disable=SC2094 # the key is not a file that the client writes
    expect 0 "${client[@]}" put "$1" <"$1"
}

# holds KEY...: each has the value in the file of its name.
holds() {
    expect 0 "${client[@]}" get "$@"
    cat "$@" | cmp - out
}

serves_both_sizes() {
    put small 10
    put large $large
    holds small large small
}

# repeated COUNT WORD: sets `keys`.
repeated() {
    mapfile -t keys < <(yes "$2" | head -n "$1")
}

is_stored() {
    timeout "$patience" "${client[@]}" get "$1" >/dev/null 2>&1
}

# upload KEY: puts the file `stream` over and over. Returns once the first has arrived, and sets `pid`.
upload() {
    repeated 2000 "$1"
    "${client[@]}" put "${keys[@]}" <stream 2>"$1.log" &
    pid=$!
    await is_stored "$1"
}

# download NAME COUNT: gets `stream` so many times, into a pipe. Returns when the first byte is in the
# file NAME, and sets `pid`. The client is then stuck in mid-transfer, until `pipe` is read.
download() {
    repeated "$2" stream
    mkfifo "$1.pipe"
    "${client[@]}" get "${keys[@]}" >"$1.pipe" 2>"$1.log" &
    pid=$!
    exec {pipe}<"$1.pipe"
    timeout "$patience" dd bs=1 count=1 status=none <&"$pipe" >"$1"
}

# A sanitizer keeps freed memory, and much of its own.
has_peaked_below_mib() {
    local peak
    peak=$(awk '$1 == "VmHWM:" { print int($2 / 1024) }' "/proc/$server/status")
    [[ -n ${WEFT_BUILD_SANITIZE:-} ]] || ((peak < $1)) || fail "the server has held $peak MiB"
}

shuts_down() {
    kill "$server"
    finish 0 "$server"
}

test_values_of_every_size_come_back() {
    open_store
    for size in 0 10 4096 1000000 $large; do
        put "key-$size" "$size"
    done
    holds key-*
    put key-10 $large
    put key-$large 10
    holds key-*
    expect 1 "${client[@]}" get absent
    has err 'absent: no such key'
    shuts_down
}

test_more_requests_than_the_depth_are_answered_in_order() {
    open_store
    put a 10
    put b 3000
    mapfile -t keys < <(shuf -r -n 5000 -e a b)
    holds "${keys[@]}"
    expect 0 "${client[@]}" put key-{1..5000} <a
    expect 0 "${client[@]}" get key-{1..5000}
    repeated 5000 a
    cat "${keys[@]}" | cmp - out
}

test_clients_are_served_at_once() {
    local pids=()
    open_store
    for name in {1..6}; do
        mkdir "$name"
        (
            cd "$name"
            put "small-$name" 10
            put "large-$name" $large
            holds "small-$name" "large-$name"
        ) >"$name.log" 2>&1 &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        finish 0 "$pid"
    done
    mv ./*/small-* .
    holds small-{1..6}
}

test_an_oversized_value_is_refused() {
    open_store
    put key 10
    expect 1 "${client[@]}" put key < <(head -c $((2 * large)) /dev/zero)
    has err 'longer than'
    holds key
    serves_both_sizes
    shuts_down
}

# Leaves four transfers under way in each direction, and sets `uploaders` and `downloaders`.
start_transfers() {
    uploaders=() downloaders=()
    put stream $large
    for name in {1..4}; do
        download "down-$name" 30
        downloaders+=("$pid")
        upload "up-$name"
        uploaders+=("$pid")
        kill -STOP "$pid"
        ln -s stream "up-$name"
    done
}

test_stopped_and_killed_clients_hold_up_nobody() {
    open_store
    start_transfers
    kill -STOP "${downloaders[@]}"
    serves_both_sizes
    # The store has 60 MiB, and each client may tie up 11. The downloads ask for 1,200.
    has_peaked_below_mib 350

    # One download goes on, and misses nothing. Were `timeout` in a process group of its own, the end
    # of its child would orphan this one, and the kernel would hang up on the stopped clients.
    kill -CONT "${downloaders[3]}"
    repeated 30 stream
    cat down-4 - <&"$pipe" | timeout --foreground "$patience" cmp - <(cat "${keys[@]}")
    finish 0 "${downloaders[3]}"

    for pid in "${uploaders[@]}" "${downloaders[@]::3}"; do
        kill -KILL "$pid"
        finish 137 "$pid"
    done
    serves_both_sizes
    holds up-{1..4}
    has_peaked_below_mib 350
    shuts_down
}

test_a_shutdown_ends_connections_in_order() {
    open_store
    put stream $large
    download down 2000
    cat down - <&"$pipe" | wc -c >count &
    shuts_down
    finish 1 "$pid"
    has down.log 'the server has shut down'
    await test -s count
    (($(<count) % large == 0)) || fail "$(<count) bytes are not whole values"
    expect 1 "${client[@]}" get stream
    has err 'nothing listens'
}

test_a_shutdown_does_not_wait_for_stopped_clients() {
    open_store
    start_transfers
    kill -STOP "${downloaders[@]}"
    shuts_down
    kill -CONT "${uploaders[@]}"
    for pid in "${uploaders[@]}"; do
        finish 1 "$pid"
    done
}

run_cases
