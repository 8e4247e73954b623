#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of today's libraries ("new") against those of the release that `run` has built ("old").
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

export UCX_NET_DEVICES=lo
ulimit -c 0
declare -A prefix=([old]=$build/release/build [new]=$build)
programs=$build/tests/release
old_weft=${prefix[old]}/bin/weft
old_examples=${prefix[old]}/examples

# libraries NAME old|new: sets the array NAME to a prefix that runs a command on those libraries,
# and has the dynamic linker record what it loads.
libraries() {
    local -n launcher=$1
    # shellcheck disable=SC2034 # it names the caller's array
    launcher=(env "LD_LIBRARY_PATH=${prefix[$2]}/lib:${prefix[$2]}/lib/weft/compat"
        LD_DEBUG=libs "LD_DEBUG_OUTPUT=$PWD/loaded.$2")
}

# check_libraries old|new: each process took libweft, and all else of Weft's, from that build.
check_libraries() {
    local record
    for record in loaded."$1".*; do
        sed -n "s|.*calling init: \($build/.*\)|\1|p" "$record" | xargs -r realpath >paths
        grep -qF "${prefix[$1]}/lib/libweft.so" paths || fail "no $1 libweft among:" "$(<paths)"
        ! grep -vF "${prefix[$1]}/lib/" paths || fail "those are not $1"
    done
}

# between LISTENER DIALLER COMMAND...: runs it in a new folder, with `listener` and `dialler` set.
between() (
    trap end_jobs EXIT
    echo "Over $WEFT_TRANSPORT, with the $1 library listening and the $2 one dialling:"
    cd "$(mktemp -d -p .)"
    libraries listener "$1"
    libraries dialler "$2"
    "${@:3}"
    check_libraries "$1"
    check_libraries "$2"
)
declare -a listener dialler

in_both_roles() {
    between old new "$@"
    between new old "$@"
}

# Over shm and tcp, on today's library alone and against the release's.
everywhere() {
    for transport in shm tcp; do
        export WEFT_TRANSPORT=$transport
        between new new "$@"
        in_both_roles "$@"
    done
}

need() {
    [[ -e $build/$1 ]] || skip "it needs $2"
}

# ---- The wire ----

# traffic TRANSPORT: as the connections report it.
traffic() {
    listen "${listener[@]}" "$programs/release_traffic" "$1"
    (expect 0 "${dialler[@]}" "$programs/release_traffic" "$1" "$address") ||
        fail "The listener:" "$(tail -n 5 server.log)"
    finish 0 "$server"
    has out '^All scenarios passed'
}

test_traffic_over_shm() {
    WEFT_TRANSPORT=shm in_both_roles traffic shm
}

test_traffic_over_tcp() {
    WEFT_TRANSPORT=tcp in_both_roles traffic tcp
}

test_traffic_over_tcp_with_a_key_of_the_release() {
    need lib/weft/weft-tls.so libssl-dev
    expect 0 "$old_weft" keygen key
    WEFT_KEY_FILE=$PWD/key WEFT_TRANSPORT=tcp in_both_roles traffic tls
}

test_traffic_over_ucx() {
    need lib/weft/weft-ucx.so libucx-dev
    WEFT_TRANSPORT=ucx in_both_roles traffic ucx
}

# ---- The release's programs, as it built them ----

echo_and_ping() {
    listen "${listener[@]}" "$old_examples/echo_server" 127.0.0.1:0
    expect 0 "${dialler[@]}" "$old_examples/echo_client" "$address"
    has out '^hello$'
    expect 0 "${dialler[@]}" "$old_weft" ping "$address"
    has out "answers over $WEFT_TRANSPORT"
    expect 0 "${dialler[@]}" "$old_weft" stat "$server"
    has out "$address"
    expect 0 "$weft" stat --json "$server"
    has out '"kind": "context", .*"received": [1-9].*"peer_written_bytes": 0,'
    expect 0 "${dialler[@]}" "$old_weft" info
    has out "^  $WEFT_TRANSPORT +works"
}

test_its_echo_and_its_command() {
    everywhere echo_and_ping
}

copy_a_file() {
    head -c 3000001 /dev/urandom >original
    listen "${listener[@]}" "$old_examples/file_receive" 127.0.0.1:0 copy
    expect 0 "${dialler[@]}" "$old_examples/file_send" original "$address"
    finish 0 "$server"
    cmp original copy
}

test_its_file_copy() {
    need_storage
    everywhere copy_a_file
}

replicate_a_log() {
    seq 500 >records
    listen "${listener[@]}" "$old_examples/log_replica" 127.0.0.1:0 second
    expect 0 "${dialler[@]}" "$old_examples/log_append" first "$address" <records
    has out '^Stored 500$'
    expect 0 "$old_examples/log_print" second
    cmp records out
}

test_its_replicated_log() {
    need_storage
    everywhere replicate_a_log
}

chat() {
    seq 500 >speech
    mkfifo silence
    listen "${listener[@]}" TMPDIR=. "$old_examples/chat_server" 127.0.0.1:0
    "${dialler[@]}" "$old_examples/chat_client" "$address" hearer <>silence >hearer.log 2>&1 &
    await grep -qs 'hearer has joined' hearer.log
    expect 0 "${dialler[@]}" "$old_examples/chat_client" "$address" speaker <speech
    await grep -q 'speaker has left' hearer.log
    sed -n 's/^speaker: //p' hearer.log | cmp - speech
}

test_its_chat() {
    everywhere chat
}

# bench LISTENING-COMMAND DIALLING-COMMAND
bench() {
    local measure=("${dialler[@]}" "$2" bench --duration 0.002 --json)
    listen "${listener[@]}" "$1" bench --listen 127.0.0.1:0
    expect 0 "${measure[@]}" --connect "$address"
    has_lines out 9 '"verified": false'
    expect 0 "${measure[@]}" --connect "$address" --verify --size 8
    has_lines out 9 '"verified": true'
}

test_its_benchmark_alone_and_against_todays() {
    for transport in shm tcp; do
        export WEFT_TRANSPORT=$transport
        between new new bench "$old_weft" "$old_weft"
        between old new bench "$old_weft" "$weft"
        between new old bench "$weft" "$old_weft"
    done
}

test_its_listener_is_too_old_for_a_plain_socket() {
    listen "$old_weft" bench --listen 127.0.0.1:0
    expect 1 "$weft" bench --connect "$address" --socket
    has err 'too old to run a plain socket; update Weft there'
}

# ---- The drop-ins ----

ping_pong() {
    mkfifo address
    start server "${listener[@]}" "$programs/release_$1" server address
    (expect 0 "${dialler[@]}" "$programs/release_$1" client address) || fail "$(<server.log)"
}

test_cci_drop_ins() {
    everywhere ping_pong cci
}

test_dat_drop_ins() {
    everywhere ping_pong dat
}

test_pscom_drop_ins() {
    everywhere ping_pong pscom
}

test_rpma_drop_ins() {
    need tests/release/release_rpma libibverbs-dev
    everywhere ping_pong rpma
}

run_cases
