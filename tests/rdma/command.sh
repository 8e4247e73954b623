#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The weft command on a host with an RDMA device.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
patience=240

test_info_tries_verbs_and_shows_the_device() {
    WEFT_TRANSPORT=verbs expect 0 "$weft" info
    has out "verbs +works +$RDMA_DEV port 1 \(Ethernet, active\)"
    has out 'unlimited'
}

test_a_local_bench_runs_every_test_over_verbs() {
    expect 0 "$weft" bench --transport verbs --size 8 --window 4 --duration 0.05 --verify --json
    has_lines out 9 '"transport": ?"verbs"'
}

test_a_local_bench_gives_each_transport_its_own_address() {
    expect 0 "$weft" bench --transport tcp,verbs --test write-bw --size 64K --duration 0.05 --json
    has_lines out 1 '"transport": ?"tcp"'
    has_lines out 1 '"transport": ?"verbs"'
}

test_ping_and_a_refusal_reach_a_verbs_client() {
    listen "$weft" bench --listen "$RDMA_ADDR:0" --transport verbs --max-size 1K
    expect 0 "$weft" ping --count 2 --timeout 60 "$address"
    has out 'answers over verbs'
    expect 1 "$weft" bench --connect "$address" --test send-bw --size 2K
    has err 'larger --max-size$'
}

run_cases
