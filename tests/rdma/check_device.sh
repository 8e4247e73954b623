#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The script behind `make test-device`, with Soft-RoCE in the place of hardware.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
patience=400
check=$source_dir/scripts/check-device

test_it_runs_the_suite_and_both_benchmarks() {
    ONLY=sharing expect 0 "$check" "$build" "$RDMA_DEV"
    has out "on $RDMA_DEV, at $RDMA_ADDR"
    has out '^[1-9][0-9]* passed, 0 failed'
    has_lines out 3 '^ *#bytes'
    has_lines out 3 '^verbs |^[a-z-]+ +verbs '
}

test_an_unknown_device_is_refused_with_the_choices() {
    refuses "not 'absent0'; this host has: $RDMA_DEV" "$check" "$build" absent0
}

run_cases
