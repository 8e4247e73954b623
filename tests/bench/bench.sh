#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of make bench: its arithmetic, and that its programs run. None of them judges a measurement.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

unset PARTS ONLY
export ROUNDS=1 DURATION=0.001 PEERS=/usr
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

report() {
    expect 0 awk -F'\t' -v format="$1" -f "$source_dir/bench/figures.awk" \
        -f "$source_dir/bench/report.awk" samples.tsv
}

test_a_ratio_is_the_median_of_the_rounds_best_runs() {
    # The rounds' ratios are 0.5, 4 and 0.9. The ratio of the medians would be 4.
    samples 'table shm send-lat 8 <=0.95' weft '1 7' '9 8' '9 30'
    samples 'table shm send-lat 8 <=0.95' ucx '3 2' '2 5' '10 11'
    samples 'table tcp send-bw 4096 >=5' weft '1 8' '12 3'
    samples 'table tcp send-bw 4096 >=5' ucx '2 1' '1 4'
    report markdown
    has out '^\| shm \| send-lat \| 8 B \| 8.00 us \| 2.00 us \| \| \| 0.900 \(0.500 to 4.00\) \| at most 0.95 \| yes \|$'
    has out '^\| tcp \| send-bw \| 4 KiB \| 10.0 GB/s .* 3.50 \(3.00 to 4.00\) \| at least 5 \| \*\*no\*\* \|$'
    has out '^1 of 2 targets hold'
    report json
    has out '"unit": "us", "weft": 8, "ucx": 2, "ratio": 0.9, "target": "<=0.95", "holds": true\},$'
    has out '"ratio": 3.5, "target": ">=5", "holds": false\}$'
}

test_a_target_that_was_not_measured_does_not_hold() {
    samples 'scenarios shm idle 8 <=1.3' lone 1
    report markdown
    has out 'not measured \| at most 1.3 \| \*\*no\*\*'
}

test_the_worst_step_is_named() {
    local point
    for point in 16:1 32:2 33:3.09375 64:3; do
        samples "sizes shm send-lat ${point%:*} -" weft "${point#*:}"
    done
    for point in 1024:1 2048:2 4096:0.5 8192:2; do
        samples "sizes shm send-bw ${point%:*} -" weft "${point#*:}"
    done
    report markdown
    has out '^\| shm \| send-lat \| 32 B \| 2.00 us \| 33 B \| 3.09 us \| 1.50 \|$'
    has out '^\| shm \| send-bw \| 2 KiB \| 2.00 GB/s \| 4 KiB \| 0.500 GB/s \| 4.00 \|$'
    report json
    has out '"size": 32, .*"step": 1\}'
    has out '"size": 8192, .*"step": 2\}'
}

test_bad_settings_are_explained() {
    refuses "PARTS has 'tables'; choose from: table " env PARTS=tables "${run[@]}"
    refuses "ROUNDS takes a count, not '0'" env ROUNDS=0 "${run[@]}"
    refuses "DURATION takes seconds" env DURATION=1s "${run[@]}"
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

test_the_peers_give_figures_and_versions() {
    needs_to_measure
    [[ -x /usr/bin/ucx_perftest && -x /usr/bin/fi_pingpong ]] ||
        skip "it needs ucx-utils and libfabric-bin"
    expect 0 env PARTS=table ONLY='tcp send-lat' "${run[@]}"
    has out 'UCX: [0-9.]+; libfabric: [0-9.]+;'
    has out "^\| tcp \| send-lat \| 8 B \|( $figure \|){4} [0-9.]+ \("
    has_lines results/samples.tsv 8 '^table'
}

run_cases
