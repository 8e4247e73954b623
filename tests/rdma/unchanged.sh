#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Programs that work without an RDMA device, on a host that has one.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
patience=240

need_the_guest() {
    [[ ${RDMA_DEV-}/${RDMA_NETDEV-} == rxe0/dummy0 ]] || skip 'it needs the guest of make test-rdma'
}

# ---- A peer without RDMA ----

remove_plain_host() {
    end_jobs
    rdma link delete rxe-near
    ip netns delete plain
}

test_a_host_without_rdma_is_reached_over_tcp() {
    need_the_guest
    trap remove_plain_host EXIT
    ip netns add plain
    ip link add near up type veth peer far netns plain
    ip address add 203.0.113.1/24 dev near
    ip -n plain address add 203.0.113.2/24 dev far
    ip -n plain link set far up
    rdma link add rxe-near type rxe netdev near
    listen nsenter --net=/run/netns/plain env WEFT_TRANSPORT=tcp \
        "$weft" bench --listen 203.0.113.2:0
    # Each probe would take over 0.7 s, were the first one's finding not remembered.
    WEFT_DEVICE=rxe-near expect 0 timeout 35 "$weft" ping --count 50 "$address"
    has out 'answers over tcp'
    has out 'not over RDMA'
}

# ---- Ordinary files ----

# Mounts a disk at `disk`, whose bytes are in the file `image`. Sets `text`, which is not there yet.
# Within one host shm would go first, so this leaves the order that two hosts have by default.
mount_disk() {
    need_the_guest
    image=$(mktemp) disk=$(mktemp -d) text=$(cat /proc/sys/kernel/random/uuid)
    truncate --size 200M "$image"
    mke2fs -q -t ext4 "$image"
    mount -o loop "$image" "$disk"
    trap 'end_jobs; umount --lazy "$disk"; rm "$image"' EXIT
    export WEFT_TRANSPORT=verbs,tcp
}

is_on_disk() {
    grep -qaF "$text" "$image" || fail "the bytes are not in the disk's image"
}

test_a_file_is_copied_to_the_disk() {
    mount_disk
    echo "$text" >original
    listen "$examples/file_receive" "$RDMA_ADDR:0" "$disk/copy"
    expect 0 "$examples/file_send" original "$address"
    finish 0 "$server"
    cmp original "$disk/copy"
    is_on_disk
}

# It needs no region, and so stays on verbs.
test_an_empty_file_is_copied() {
    mount_disk
    : >original
    listen "$examples/file_receive" "$RDMA_ADDR:0" "$disk/copy"
    expect 0 "$examples/file_send" original "$address"
    has out verbs
    finish 0 "$server"
    cmp original "$disk/copy"
}

test_a_record_of_the_log_is_on_the_replicas_disk() {
    mount_disk
    listen "$examples/log_replica" "$RDMA_ADDR:0" "$disk/replica"
    expect 0 "$examples/log_append" primary "$address" <<<"$text"
    is_on_disk
}

test_a_persistent_flush_of_librpma_reaches_the_disk() {
    mount_disk
    expect 0 "$weft" run -- "$build/tests/rpma/rpma_persist" "$RDMA_ADDR" "$disk/file" "$text"
    is_on_disk
}

run_cases
