#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of weft stat.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

start_traffic() {
    listen "$weft" bench --listen 127.0.0.1:0
    start client "$weft" bench --connect "$address" --transport tcp --test send-lat --duration 60
}

shows_traffic() {
    expect 0 "$weft" stat "$@" "$server"
    grep -Eq -- "$pattern" out
}

test_the_table_shows_a_listener_and_a_busy_link() {
    start_traffic
    pattern='^  127\.0\.0\.1:[0-9]+ +tcp +[1-9].* [1-9][0-9.]*[kMG]? +0 +0$'
    await shows_traffic
    has out "^  listens at $address"
    has out '^  PEER +OVER +CONNS'
    has out '^  in all '
}

test_json_has_counts_and_rates() {
    start_traffic
    pattern='^\{"kind": "link", .*"transport": "tcp", .*"received": [1-9][0-9]*, "received_per_s": [1-9].*\}$'
    await shows_traffic --json --interval 0.1
    has out "^\{\"kind\": \"listener\", \"context\": [0-9]+, \"local\": \"$address\"\}\$"
    has out '^\{"kind": "context", .*"errors": 0, '
}

test_direct_writes_show_at_their_target() {
    listen "$weft" bench --listen 127.0.0.1:0
    start client "$weft" bench --connect "$address" --transport shm --test write-rate --duration 60
    pattern='^  127\.0\.0\.1:[0-9]+ +shm .* [1-9][0-9.]*[kMG]$'
    await shows_traffic
    has out ' READ_B/s +WRITE_B/s$'
    pattern='^\{"kind": "context", .*"peer_written_bytes": [1-9][0-9]*, "peer_written_bytes_per_s": [1-9]'
    await shows_traffic --json --interval 0.1
}

has_looked_twice() {
    (($(grep -c '^Context' watch.log) >= 2))
}

test_a_watch_repeats_until_the_process_ends() {
    listen "$examples/echo_server" 127.0.0.1:0
    start watch "$weft" stat --watch --interval 0.05 "$server"
    await has_looked_twice
    kill "$server"
    finish 143 "$server"
    finish 0 "$pid"
}

test_bad_input_is_explained() {
    refuses 'name the process' "$weft" stat
    refuses "PID takes a number .* not 'nginx'" "$weft" stat nginx
    refuses "unexpected argument '2'" "$weft" stat 1 2
    refuses '--interval takes seconds' "$weft" stat --interval 0 $$
    expect 1 "$weft" stat $$
    has err 'no open Weft context'
    expect 1 "$weft" stat 2147483647
    has err 'there is no process'
}

run_cases
