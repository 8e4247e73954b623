#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of make bench: its arithmetic, and that its programs run. None of them judges a measurement.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

unset PARTS ONLY
# On a busy machine a distance says nothing, so every round counts as near.
export ROUNDS=1 DURATION=0.001 NEAR=1000000 PEERS=/usr
run=("$source_dir/bench/run" "$build" results)
figure='[0-9.]+ (us|M/s|GB/s)'
patience=200

# samples ROW SIDE ROUND...: each round is the values of its runs.
samples() {
    local round=0 runs value
    for runs in "${@:3}"; do
        round=$((round + 1))
        for value in $runs; do
            echo "$1 $round $2 $value" | tr ' ' '\t' >>samples.tsv
        done
    done
}

# turns ROW OTHER-SIDE ROUND...: each round is Weft's time, the other's, and the two distances.
turns() {
    local round=0 values weft other distances
    for values in "${@:3}"; do
        read -r weft other distances <<<"$values"
        round=$((round + 1))
        printf '%s\n' "$1 $round weft $weft $distances" "$1 $round $2 $other $distances" |
            tr ' ' '\t' >>samples.tsv
    done
}
near='0.07 0.09' far='0.3 0.3'

report() {
    expect 0 "$source_dir/bench/report.py" --near 0.16 samples.tsv "$@"
}

test_a_ratio_is_the_median_of_the_rounds_best_runs() {
    # The rounds' ratios are 0.5, 4 and 0.9. The ratio of the medians would be 4.
    samples 'perftest shm read-lat 8 <=0.95' weft '1 7' '9 8' '9 30'
    samples 'perftest shm read-lat 8 <=0.95' ucx '3 2' '2 5' '10 11'
    samples 'perftest tcp write-bw 4096 >=5' weft '1 8' '12 3'
    samples 'perftest tcp write-bw 4096 >=5' ucx '2 1' '1 4'
    report markdown
    has out '^\| shm \| read-lat \| 8 B \| 8.00 us \| 2.00 us \| \| \| 0.900 \(0.500 to 4.00\) \| at most 0.95 \| yes \|$'
    has out '^\| tcp \| write-bw \| 4 KiB \| 10.0 GB/s .* 3.50 \(3.00 to 4.00\) \| at least 5 \| \*\*no\*\* \|$'
    has out '^1 of 2 targets hold'
    report json
    has out '"unit": "us", "weft": 8, "ucx": 2, "ratio": 0.9, "target": "<=0.95", "holds": true\},$'
    has out '"ratio": 3.5, "target": ">=5", "holds": false\}$'
}

test_near_and_far_rounds_are_judged_apart() {
    # Taken together, the first row's rounds would meet the target.
    turns 'table shm ping 8-256 <=0.9' ucx "1 2 $far" "1 2 $far" "2 2 $near" '9 1 0.08 0.3' \
        "3 2 $near" "1 2 $far" "4 2 $near" "1 2 $far"
    turns 'table shm ping 64 <=0.9' ucx "1 4 $far" "1 4 $far" "1 4 $far" "9 1 $near"
    report markdown
    has out '^\| shm \| ping \| 8 to 256 B \| 3.00 us \| 2.00 us \| \| \| 1.50 \(1.00 to 2.00; 3\) \| 1.00 us \| 2.00 us \| \| \| 0.500 \(0.500 to 0.500; 4\) \| at most 0.9 \| \*\*no'
    has out '^\| shm \| ping \| 64 B .* not measured \| 1.00 us \| 4.00 us \| \| \| 0.250 .* yes \|$'
    has out '^In 4 rounds the cores were near: .* 0.0800 us'
    has out '^In 7 rounds the cores were far: .* 0.300 us'
    has out '^1 rounds are left out'
    report json
    has out '"from": 8, "size": 256, "unit": "us", "near": \{"rounds": 3, "weft": 3, "ucx": 2, "ratio": 1.5\}, "far": '
    report curves shm ping
    [[ $(<out) == $'far weft ucx libfabric sockets\n64 1 4 NaN NaN' ]] || fail "$(<out)"
}

test_a_target_that_was_not_measured_does_not_hold() {
    samples 'scenarios shm idle 8 <=1.3' lone 1
    turns 'drop-ins shm cci 8 <=1.4' lone "1 1 $near" "1 1 $far" '1 1 0.3 0.08'
    report markdown
    has out 'not measured \| at most 1.3 \| \*\*no\*\*'
    has out 'not measured \| at most 1.4 \| \*\*no\*\*'
}

test_a_bound_in_microseconds_is_on_wefts_own_figure() {
    turns 'networks 20ms-10Mbit beside-bulk-lat 8 <=300000us' plain '200000 1000'
    turns 'networks 40ms-10Mbit beside-bulk-lat 8 <=300000us' plain '400000 800000'
    report markdown
    has out '^\| 20ms-10Mbit .* at most 300000 us \| yes \|$'
    has out '^\| 40ms-10Mbit .* at most 300000 us \| \*\*no'
}

# pair TEST SIZES ROUND: three rounds alike.
pair() {
    turns "steps shm $1 $2 <=1.4" before "$3" "$3" "$3"
}

test_the_worst_step_is_named() {
    pair ping 16-32 "2 1 $near"
    pair ping 32-33 "3.09375 2 $near"
    pair ping 33-64 "3 3.09375 $near"
    pair ping 64-65 "1.3 1.28 $far"
    pair stream 2048-4096 "1 4 $near"
    pair stream 4096-8192 "4 1 $near"
    report markdown
    has out '^\| shm \| ping \| near \| 3 of 4 \| 32 B \| 2.00 us \| 33 B \| 3.09 us \| 1.50 \| at most 1.4 \| \*\*no'
    has out '^\| shm \| ping \| far \| 1 of 4 \| 64 B .* 1.00 \| at most 1.4 \| yes'
    has out '^\| shm \| stream \| near \| 2 of 2 \| 2 KiB \| 4.00 us \| 4 KiB \| 1.00 us \| 4.00 \|'
    has out '^1 of 3 targets hold'
    report json
    has out '"size": 32, .*"step": 1\}, .*"holds": true'
    has out '"size": 8192, .*"step": 2\}, .*"holds": false'
}

test_bad_settings_are_explained() {
    refuses "PARTS has 'tables'; choose from: table " env PARTS=tables "${run[@]}"
    refuses "ROUNDS takes a count, not '0'" env ROUNDS=0 "${run[@]}"
    refuses "DURATION takes seconds" env DURATION=1s "${run[@]}"
    refuses "NEAR takes microseconds" env NEAR=80ns "${run[@]}"
    refuses "ONLY='verbs' matches none" env ONLY=verbs "${run[@]}"
}

needs_to_measure() {
    [[ -z ${WEFT_BUILD_SANITIZE:-} ]] || skip "its programs fork with threads running"
    (($(nproc) >= 2)) || skip "it needs two CPUs"
}

test_every_scenario_and_drop_in_gives_a_figure() {
    needs_to_measure
    [[ -x $build/bench/rpma && -f $build/lib/weft/weft-tls.so ]] || skip "it needs librpma and tls"
    expect 0 env PARTS=scenarios,drop-ins "${run[@]}"
    has_lines out "$(grep -Ec '^(scenarios|drop-ins) ' "$source_dir/bench/rows.txt")" \
        "\| $figure \| $figure \| [0-9.]+ \("
}

test_every_service_gives_its_own_figure() {
    needs_to_measure
    local value="($figure|[0-9.]+ switches)"
    expect 0 env PARTS=services "${run[@]}"
    has_lines out "$(grep -c '^services ' "$source_dir/bench/rows.txt")" \
        "\| 100 B \| $value \| $value \| [0-9.]+ \("
    has results/report.json '"contexts-switches", .*"unit": "switches", "weft": .*, "sockets": .*"ratio"'
    # Rows that share a run take different columns of it.
    [[ $(awk '$2 == "shm" && $3 ~ /^contexts/ { all[$3] = all[$3] " " $8 }
        END { for (test in all) print all[test] }' results/samples.tsv | sort -u | wc -l) == 3 ]]

    expect 0 "$build/bench/service" tcp queues-poll posted 0.001
    has_lines out 3 '^median (weft|sockets|ratio)( +[0-9.e+-]+){5}$'
    refuses 'usage: service shm' "$build/bench/service" shm threads pool 0.001
}

test_each_kind_of_python_row_gives_figures() {
    needs_to_measure
    [[ -d $build/python/weft ]] || skip "it needs the Python package"
    expect 0 env PARTS=python ONLY='shm .* 100$|tcp .* 1048576' "${run[@]}"
    has_lines out 3 "\| $figure \| $figure \| [0-9.]+ \("
}

test_each_kind_of_network_row_gives_figures() {
    needs_to_measure
    need_a_path
    [[ -f $build/lib/weft/weft-tls.so ]] || skip "it needs tls"
    expect 0 env PARTS=networks ONLY='^1ms.* 4096$|bulk|pu.* 4096$|step|key' "${run[@]}"
    has_lines out 10 "\| $figure \| $figure \| [0-9.]+ \("
}

# A busy machine can only make the path slower.
test_a_path_is_no_faster_than_its_rate_and_its_round_trip() {
    needs_to_measure
    need_a_path
    local network=(unshare --map-root-user "$build/bench/network" sockets)
    expect 0 "${network[@]}" 1ms-80Mbit send 4194304 0.001
    awk '{ exit !($1 > 0 && $1 < 0.02) }' out || fail "far above 0.01 GB/s: $(<out)"
    expect 0 "${network[@]}" 30ms-10000Mbit pull 1 0.001
    awk '{ exit !($2 >= 30000) }' out || fail "under 30 ms: $(<out)"
    refuses "'30ms' is not a path" "${network[@]}" 30ms send 1 1
}

test_rows_are_skipped_without_tun_devices() {
    needs_to_measure
    need_a_path
    expect 0 env PARTS=networks ONLY='^1ms.* write-bw 4096|step' unshare --map-root-user --mount \
        sh -c 'mount -t tmpfs none /dev/net && exec "$@"' sh "${run[@]}"
    has out '^\| 1ms.* not measured \| at least 0.9 \| skipped \|$'
    has out '^[01] of 1 targets hold'
    has results/report.json '"write-bw", .*"skipped": true\}'
    has results/log /dev/net/tun
}

test_the_duel_gives_figures_and_a_chart() {
    needs_to_measure
    [[ -x $build/bench/duel && -n $(command -v gnuplot) ]] || skip "it needs UCX, libfabric and gnuplot"
    expect 0 env PARTS=table ONLY='shm ping.* (8|8-256|4096)$|stream 262144' "${run[@]}"
    has out 'UCX: [0-9.]+; libfabric: [0-9.]+;'
    has_lines out 6 "^\| (shm|tcp) .*B \|( $figure \|){4} [0-9.]+ \(.*; 11\)"
    has results/shm-send-lat.svg 'near cores'
    has results/shm-send-lat.svg 'Unix socket'
}

test_steps_compare_true_neighbours() {
    needs_to_measure
    for test in ping stream; do
        expect 0 "$build/bench/steps" "$test" 262-1025 0.001
        [[ $(cut -d' ' -f1 out | uniq | xargs) == '262-263 263-264 264-384 384-511 511-512 512-513 513-768 768-1023 1023-1024 1024-1025' ]] ||
            fail "$(<out)"
        expect 0 "$build/bench/steps" "$test" 1-9 0.001
        has_lines out $((8 * 3)) '^[1-8]-[2-9] [1-3] weft( [0-9.e+-]+){3}$'
    done
}

test_the_peers_give_figures_and_versions() {
    needs_to_measure
    [[ -x /usr/bin/ucx_perftest && -x /usr/bin/fi_pingpong ]] ||
        skip "it needs ucx-utils and libfabric-bin"
    expect 0 env PARTS=perftest ONLY=tcp "${run[@]}"
    has out 'ucx_perftest: [0-9.]+; libfabric: [0-9.]+;'
    has out "^\| tcp \| send-lat \| 8 B \| $figure \| \|( $figure \|){2} [0-9.]+ \("
    has out "^\| tcp \| read-lat \| 8 B \|( $figure \|){2} \| $figure \| [0-9.]+ \("
    has_lines results/samples.tsv 12 '^perftest'
}

run_cases
