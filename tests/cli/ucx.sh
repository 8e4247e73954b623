#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the weft command over ucx, and where its module is missing.
# shellcheck source=cases.bash
source "$(dirname "$0")/cases.bash"

export UCX_NET_DEVICES=lo

need_module() {
    [[ -e $build/lib/weft/weft-ucx.so ]] || skip 'it needs libucx-dev'
}

test_info_tries_ucx_only_on_request() {
    need_module
    expect 0 "$weft" info
    has out '^  ucx +not allowed'
    expect 0 env WEFT_TRANSPORT=ucx "$weft" info
    has out '^  ucx +works'
    is_empty err
    expect 1 env WEFT_TRANSPORT=ucx UCX_TLS=pigeon "$weft" info
    has out '^  ucx +unavailable +UCX cannot start'
}

test_ping_works_over_ucx() {
    need_module
    listen env WEFT_TRANSPORT=ucx "$examples/echo_server" 127.0.0.1:0
    expect 0 "$weft" ping --transport ucx "$address"
    has out "^$address answers over ucx"
    is_empty err
}

test_bench_uses_ucx_only_on_request() {
    need_module
    expect 0 "$weft" bench --duration 0.002 --transport ucx --verify
    has_lines out 9 '^ucx '
    is_empty err
    expect 0 "$weft" bench --duration 0.002 --test send-lat
    has_lines out 0 '^ucx '
    has_lines out 2 '^(shm|tcp) '
}

test_a_missing_module_alone_is_an_error_with_its_remedy() {
    install_under bare
    expect 0 bare/bin/weft info
    has out '^  ucx +unavailable +its module does not load'
    find_deserted_address
    expect 1 bare/bin/weft ping --transport ucx "$address"
    has err 'weft-ucx.so.*install it'
    has err 'add shm or tcp to WEFT_TRANSPORT'
}

test_a_dialler_without_the_module_falls_back_and_logs_why() {
    install_under bare
    export WEFT_TRANSPORT=ucx,tcp
    listen "$examples/echo_server" 127.0.0.1:0
    expect 0 env WEFT_LOG=info bare/bin/weft ping "$address"
    has out 'answers over tcp'
    has err 'ucx was passed over \(its module does not load'
    echo 'no library' >bare/lib/weft/weft-ucx.so
    expect 0 env WEFT_LOG=info bare/bin/weft ping "$address"
    has err 'over tcp: ucx was passed over \(its module does not load'
}

test_a_listener_without_the_module_falls_back_and_logs_why() {
    need_module
    install_under bare
    export WEFT_TRANSPORT=ucx,tcp
    listen bare/bin/weft bench --listen 127.0.0.1:0
    expect 0 env WEFT_LOG=info "$weft" ping "$address"
    has out 'answers over tcp'
    has err 'ucx was passed over \(at the listener, its module does not load'
    expect 1 "$weft" ping --transport ucx "$address"
    has err 'at the listener, .*weft-ucx.so'
}

run_cases
