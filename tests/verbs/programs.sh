#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Debian's RDMA programs on weft0, unchanged, with no privilege and no locked memory.
# usage: programs.sh TRANSPORT
# shellcheck source=stock.bash
source "$(dirname "$0")/stock.bash"

test_the_device_is_listed_and_described() {
    need ibv_devinfo
    expect 0 "${run[@]}" ibv_devices
    has_lines out 1 '^ +weft0\s+[0-9a-f]{16}$'
    expect 0 "${run[@]}" ibv_devinfo -v
    has out 'state:\s+PORT_ACTIVE'
    has out "GID\[ +1\]:\s+::ffff:$host, RoCE v2"
}

# pingpong KIND OPTION...
pingpong() {
    pair 18515 "ibv_$1_pingpong" -n 50 -c "${@:2}" -- "$host"
    has out '^50 iters in'
    has server.log '^50 iters in'
    lacks server.log 'invalid data'
}

test_rc_pingpong() {
    pingpong rc -g 1
    pingpong rc -g 1 -e
    pingpong rc -g 1 -N
}

test_rc_pingpong_by_lid() { pingpong rc; }
test_uc_pingpong() { pingpong uc -g 1; }
test_ud_pingpong() { pingpong ud -g 1; }
test_srq_pingpong() { pingpong srq -g 1; }

# perftest PROGRAM OPTION...: the result row has the size, and a multiple of 100 iterations.
perftest() {
    pair "${port:-18515}" "$1" -F -n 100 "${@:2}" -- "$host"
    has out '^ *[0-9]+ +[1-9]00 +[0-9.]+ '
}

test_perftest_send() {
    perftest ib_send_bw
    perftest ib_send_lat
    perftest ib_send_lat -e
}

test_perftest_one_sided() {
    for program in ib_{write,read,atomic}_{bw,lat}; do
        perftest "$program"
    done
    perftest ib_write_bw -q 4
}

test_perftest_other_queue_pairs() {
    perftest ib_send_bw -s 1024 -c UD
    perftest ib_send_bw -s 1024 -c UC
    perftest ib_send_bw -s 1024 --use-srq
}

test_perftest_over_rdma_cm() { port=$(cm_port 18515) perftest ib_write_bw -R; }

test_rping() {
    for options in -V '-V -q'; do
        # shellcheck disable=SC2086
        serve "$(cm_port 7174)" rping -s -a "$host" -C 10 $options
        # shellcheck disable=SC2086
        client rping -c -v -a "$host" -C 10 $options
        has out 'rdma-ping-9'
    done
}

test_ucmatose() {
    pair "$(cm_port 7471)" ucmatose -c 4 -- -s "$host"
    has out 'return status 0'
    pair "$(cm_port 7471)" ucmatose -m -- -s "$host"
    has out 'return status 0'
}

test_udaddy() {
    pair "$(cm_port "$(cm_port 7174)")" udaddy -- -s "$host"
    has out 'return status 0'
    has server.log 'return status 0'
}

test_synchronous_ids() {
    serve "$(cm_port 7471)" rdma_server
    client rdma_client -s "$host"
    has out 'end 0'
    has server.log 'end 0'
}

test_qperf() {
    local tests=(rc_bw rc_lat rc_rdma_write_bw rc_rdma_read_lat rc_rdma_write_poll_lat
        rc_compare_swap_mr ver_rc_fetch_add)
    serve 19765 qperf
    expect 0 "${run[@]}" qperf "$host" -cm1 -t 1 "${tests[@]}"
    has_lines out ${#tests[@]} '^ +(bw|latency|msg_rate) += +[0-9.]*[1-9]'
    expect 0 "${run[@]}" qperf "$host" -t 1 rc_lat ud_lat
    has_lines out 2 '^ +latency += +[0-9.]*[1-9]'
}

test_fio() {
    local job=(fio --name=j --ioengine=rdma --port=8901 --bs=4k --size=1m --iodepth=4)
    for verb in write read; do
        serve "$(cm_port 8901)" "${job[@]}" --rw=read
        client "${job[@]}" --rw=write --hostname="$host" --verb=$verb
        has out 'err= 0'
        has out 'io=1024KiB'
    done
}

test_libfabric_connected() {
    pair 47592 fi_pingpong -p verbs -e msg -I 20 -S 4096 -c -- "$host"
    has out '=20 '
}

# If libfabric sees the peer's disconnect before it polls its last send, it reports that send as
# flushed, as it would on an adapter. That comes after the checked exchange, so it is let pass.
test_libfabric_reliable_datagrams() {
    local command=(fi_pingpong -p verbs -e rdm -I 20 -S 4096 -c)
    serve 47592 "${command[@]}"
    timeout "$patience" "${run[@]}" "${command[@]}" "$host" >out 2>err || has err 'Flushed Error'
    has out '=20 '
    await has_ended "$server"
    has server.log '=20 '
}

test_ucx() {
    unset UCX_NET_DEVICES
    serve 13337 ucx_perftest
    client ucx_perftest "$host" -t am_lat -x rc_verbs -d weft0:1 -n 100 -w 10
    has out '^Final: +100 '
}

# The server runs in this namespace, and the client on another host.
cross_hosts() {
    add_far_host
    serve 18515 ibv_rc_pingpong -g 1 -n 50 -c
    WEFT_LOG=info on_far_host=1 client ibv_rc_pingpong -g 1 -n 50 -c "$host"
    has out '^50 iters in'
    cat err server.log >both
    serve 18515 ibv_rc_pingpong -n 50
    on_far_host=1 client ibv_rc_pingpong -n 50 "$host"
    has out '^50 iters in'
    serve "$(cm_port 7174)" rping -s -a "$host" -C 10 -V
    WEFT_LOG=info on_far_host=1 client rping -c -v -a "$host" -C 10 -V
    has out 'rdma-ping-9'
}

test_two_hosts() {
    WEFT_TRANSPORT=shm,tcp cross_hosts
    has err 'info: .* tcp'
}

test_two_hosts_with_a_key() {
    [[ -f $build/lib/weft/weft-tls.so ]] || skip 'the build has no TLS'
    expect 0 "$weft" keygen key
    WEFT_TRANSPORT=shm,tcp WEFT_KEY_FILE=$PWD/key cross_hosts
    has err 'info: .* tls'
    WEFT_KEY_FILE=$PWD/key serve "$(cm_port 7174)" rping -s -a "$host"
    WEFT_LOG=warn expect 255 "${run[@]}" rping -c -a "$host" -C 1
    has err 'RDMA_CM_EVENT_UNREACHABLE'
    has err 'key'
}

run_cases
