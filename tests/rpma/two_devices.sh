#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# With two RDMA devices, the drop-in uses the one that has the program's address. This adds a second
# Soft-RoCE device to the guest of scripts/rdma-vm, and runs the test program given on each.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
patience=240
program=$1

remove_device() {
    rdma link delete rxe1
    ip link delete dummy1
}

test_the_address_selects_the_device() {
    local address
    [[ ${RDMA_DEV-}/${RDMA_NETDEV-} == rxe0/dummy0 ]] || skip 'it needs the guest of make test-rdma'
    trap remove_device EXIT
    ip link add dummy1 up type dummy
    ip address add 198.51.100.1/24 dev dummy1
    rdma link add rxe1 type rxe netdev dummy1
    for address in "$RDMA_ADDR" 198.51.100.1; do
        RDMA_ADDR=$address TEST_ONLY='*_with_default_settings' expect 0 "$program"
        has_lines out 2 '^ok [0-9]'
    done
}

run_cases
