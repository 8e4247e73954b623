#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of weft bench: what it runs, prints and refuses. None of them judges a figure.
# shellcheck source=cases.bash
source "$(dirname "$0")/cases.bash"

bench=("$weft" bench --duration 0.002)
number='[0-9][0-9.e+-]*'

test_the_table_has_every_test_on_each_transport() {
    expect 0 "${bench[@]}"
    is_empty err
    for transport in shm tcp; do
        has_lines out 3 "^$transport +(send|read|atomic)-lat +8 B( +$number us){3}$"
        has_lines out 2 "^$transport +(send|write)-rate +8 B +$number M/s$"
        has_lines out 3 "^$transport +(send|write|read)-bw +1 MiB +$number GB/s$"
        has_lines out 1 "^$transport +connect-rate +8 B +$number 1/s$"
    done
}

test_json_is_one_object_a_line() {
    expect 0 "${bench[@]}" --transport tcp --test ' Send-Lat, send-bw' --size 8,4k --json
    has_lines out 4 .
    for size in 8 4096; do
        has out "^\{\"transport\": \"tcp\", \"test\": \"send-lat\", \"size\": $size, \"value\": \
$number, \"unit\": \"us\", \"median\": $number, \"p99\": $number, \"p999\": $number, \
\"operations\": [1-9][0-9]*, \"touched\": true, \"verified\": false\}$"
        has out "\"test\": \"send-bw\", \"size\": $size, \"value\": $number, \"unit\": \"GB/s\""
    done
}

test_verified_bytes_arrive_at_odd_sizes() {
    # Each test takes the sizes that it can: 5 of them 0, all but atomic-lat 13, and 7 of them 70001.
    expect 0 "${bench[@]}" --verify --json --size 0,13,70001
    has_lines out $((2 * (5 + 8 + 7))) '"verified": true'
}

test_payloads_can_stay_untouched_and_receives_be_batched() {
    expect 0 "${bench[@]}" --no-touch --batch --json
    has_lines out 18 '"touched": false'
    expect 0 "${bench[@]}" --no-touch --test send-lat
    has out ', payloads untouched$'
    expect 0 "${bench[@]}" --batch --verify --json --test send-rate --size 13
    has_lines out 2 '"verified": true'
}

test_touched_payloads_take_bounded_memory_with_any_window() {
    listen "$weft" bench --listen 127.0.0.1:0
    expect 0 "${bench[@]}" --connect "$address" --test send-bw --window 1024 --size 1,3M
    has_lines out 2 GB/s
    [[ -z ${WEFT_BUILD_SANITIZE:-} ]] || return 0
    (($(awk '/^VmHWM/ { print $2 }' "/proc/$server/status") < 64 << 10)) || fail 'over 64 MiB'
}

test_registered_memory_is_a_target_too() {
    expect 0 "${bench[@]}" --verify --registered --window 3 --test write-bw,read-bw --size 5000
    has out 'registered memory, every byte checked'
    has_lines out 4 GB/s
}

test_a_plain_socket_runs_beside_each_test() {
    expect 0 "${bench[@]}" --socket --transport tcp
    has_lines out 9 '^tcp '
    has_lines out 8 "^socket .*[0-9] (us|M/s|GB/s)  \(Weft: $number x\)$"
    # As for Weft: 5 tests take 0 bytes, 8 take 13, and 7 take 70001. A socket has no connect-rate.
    expect 0 "${bench[@]}" --socket --verify --json --size 0,13,70001
    has_lines out $((2 * (4 + 7 + 7))) "\"socket\": $number, \"ratio\": $number, .*\"verified\": true"
    sed -E 's/.*"value": ([^,]+).*"socket": ([^,]+), "ratio": ([^,]+).*/\1 \2 \3/' out |
        awk 'NF == 3 && ($1 / $2 / $3 - 1) ^ 2 > 1e-8 { exit 1 }' || fail "wrong ratios: $(<out)"
}

test_a_plain_socket_works_over_ipv6() {
    grep -qs ' lo$' /proc/net/if_inet6 || skip 'loopback has no IPv6'
    listen "$weft" bench --listen '[::1]:0'
    expect 0 "${bench[@]}" --connect "$address" --socket --test read-bw --size 4K
    has out '^socket +read-bw'
}

# Sets `near` to a command that runs its arguments at the near end, and `address` to a listener's.
listen_beyond_a_path() {
    need_a_path
    # shellcheck disable=SC2016 # for the inner shell
    listen unshare --map-root-user "$build/bench/on-path" "$1" \
        sh -c 'exec nsenter --net="$FAR_NAMESPACE" "$0" bench --listen "$FAR_ADDRESS:0"' "$weft"
    near=(nsenter --target "$server" --user --net --preserve-credentials)
}

# Whatever the machine's speed: a round that is all round trips would hold one or two operations.
test_a_long_path_gets_a_wide_window_and_long_rounds() {
    listen_beyond_a_path 20ms-1000Mbit
    local measure=("${near[@]}" "${bench[@]}" --connect "$address" --transport tcp --size 4K --json)
    expect 0 "${measure[@]}" --test send-bw,write-bw
    has_lines out 2 '"window": 8192, "operations": [0-9]{3,},'
    expect 0 "${measure[@]}" --test write-bw --window 64 --socket
    has out '"window": 64, "socket": .*"operations": [0-9]{3,},'
}

test_the_setting_narrows_the_transports() {
    expect 0 env WEFT_TRANSPORT=tcp "${bench[@]}" --test send-lat --json
    has_lines out 1 .
    has out '"transport": "tcp"'
    expect 1 env WEFT_TRANSPORT=tcp "${bench[@]}" --transport shm
    has err WEFT_TRANSPORT
}

test_one_cpu_is_enough() {
    local cpu
    cpu=$(sed -En 's/^Cpus_allowed_list:.*[^0-9]([0-9]+)$/\1/p' /proc/self/status)
    expect 0 taskset -c "$cpu" "${bench[@]}" --test send-lat,send-rate,connect-rate
    has out "taking turns on CPU $cpu$"
    has_lines out 6 '^(shm|tcp) '
}

test_bad_options_are_explained() {
    refuses "unknown test 'lat'; choose from send-lat, " "$weft" bench --test lat
    refuses 'empty or overlong item' "$weft" bench --test send-lat,
    refuses 'pigeon' "$weft" bench --transport pigeon
    refuses "--size takes bytes.* not '-8'" "$weft" bench --size -8
    refuses "--size takes bytes.* not '8X'" "$weft" bench --size 8X
    refuses '--size takes at most' "$weft" bench --size 17179869184G
    refuses 'atomic-lat moves 8 bytes, not 16' "$weft" bench --test atomic-lat --size 16
    refuses '--window takes a number from 1 to 1024' "$weft" bench --window 0
    refuses '--duration takes seconds' "$weft" bench --duration 0
    refuses '--json takes no value' "$weft" bench --json=yes
    refuses "unexpected argument 'shm'" "$weft" bench shm
    refuses '--listen goes with' "$weft" bench --listen 127.0.0.1:0 --connect 127.0.0.1:0
    refuses '--max-size goes with --listen' "$weft" bench --max-size 1M
    refuses 'host:port' "$weft" bench --listen 7000
    refuses 'host:port' "$weft" bench --connect 127.0.0.1
}

test_a_listener_serves_one_client_after_another() {
    listen "$weft" bench --listen 127.0.0.1:0 --max-size 1K
    expect 1 "${bench[@]}" --connect "$address" --test send-bw --size 1025
    has err 'exceed the limit of 1024; listen with a larger --max-size'
    expect 0 "${bench[@]}" --connect "$address" --test send-bw --size 1K
    has out '^shm +send-bw +1 KiB'
    expect 0 "${bench[@]}" --connect "$address" --test atomic-lat --transport tcp
    has out '^tcp +atomic-lat'
    expect 1 "$weft" bench --listen "$address"
    has err 'in use'
}

test_the_wrong_listener_is_an_error() {
    find_deserted_address
    expect 1 "${bench[@]}" --connect "$address"
    has err 'nothing listens'
    listen "$examples/echo_server" 127.0.0.1:0
    expect 1 "${bench[@]}" --connect "$address"
    has err "is not 'weft bench --listen'"
}

cpu_ticks() {
    local fields
    read -ra fields <"/proc/$1/stat"
    echo $((fields[13] + fields[14]))
}

# has_spun PID TICKS: a listener uses the processor only while it serves.
has_spun() {
    (($(cpu_ticks "$1") >= $2))
}

# Starts a long test against the listener, and sets `pid` once it is under way.
start_long_test() {
    local ticks=$(($(cpu_ticks "$server") + 5))
    start client "$weft" bench --connect "$address" --duration 600 --transport "$1" --test "$2"
    await has_spun "$server" "$ticks"
}

test_a_dead_listener_is_an_error() {
    for trial in shm:send-lat shm:write-rate tcp:send-rate tcp:connect-rate; do
        listen "$weft" bench --listen 127.0.0.1:0
        start_long_test "${trial%:*}" "${trial#*:}"
        kill -KILL "$server"
        finish 1 "$pid"
        has client.log "^weft bench: ${trial#*:} over ${trial%:*}: "
    done
}

has_reported() {
    [[ $(grep -c '^weft bench: client ' server.log) == "$1" ]]
}

test_a_listener_outlives_dead_clients() {
    local deaths=0
    listen "$weft" bench --listen 127.0.0.1:0
    for trial in shm:send-rate shm:connect-rate tcp:read-bw; do
        start_long_test "${trial%:*}" "${trial#*:}"
        kill -KILL "$pid"
        await has_reported $((++deaths))
    done
    expect 0 "${bench[@]}" --connect "$address" --test send-lat,connect-rate --verify
}

test_the_second_process_ends_with_the_first() {
    start pair "$weft" bench --duration 600
    await grep -qs . "/proc/$pid/task/$pid/children"
    local child
    read -r child _ <"/proc/$pid/task/$pid/children" || true
    kill -KILL "$pid"
    await has_ended "$child"
}

run_cases
