#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Debian's libraries that are built on verbs, unchanged, on weft0: pyverbs, librpma, DAPL, UCX.
# usage: libraries.sh TRANSPORT
# shellcheck source=stock.bash
source "$(dirname "$0")/stock.bash"

# ---- pyverbs, with the tests of rdma-core ----

pyverbs_tests=/usr/share/doc/rdma-core/tests

# pyverbs MODULE...: no test may fail. Debian's module is for Debian's own interpreter.
pyverbs() {
    [[ -d $pyverbs_tests ]] || skip 'python3-pyverbs is not installed, or lacks its tests'
    cp -r "$pyverbs_tests" tests
    gunzip -r tests
    expect 0 "${run[@]}" /usr/bin/python3 tests/run_tests.py -v --dev weft0 --gid 1 "$@"
}

# A test skips on EOPNOTSUPP, so success alone would hide a feature that has gone.
passes_at_least() {
    local passes
    passes=$(grep -c '\.\.\. ok$' err)
    ((passes >= $1)) || fail "$passes tests passed, not $1:" "$(cat err)"
}

test_pyverbs() {
    local absent='Device memory|dma-?buf|Rereg MR|Create MW|memory window|XRCD|Raw Packet'
    pyverbs test_{device,pd,mr,cq,cq_events,cqex,qp,qpex,addr,atomic}
    passes_at_least 76
    grep ' skipped ' err | grep -Ev "$absent" >other_skips || true
    is_empty other_skips
}

# ---- librpma ----

test_librpma() {
    local program=$build/tests/rpma/rpma_stock
    [[ -x $program ]] || skip 'the build has no program on the stock librpma'
    CMOCKA_MESSAGE_OUTPUT=TAP RDMA_ADDR=$host expect 0 "${run[@]}" "$program" stock-pair
    has_lines out 2 '^ok [0-9]+ - stock_[a-z_]+$'
}

# ---- DAPL. Its programs exit with 0 after most failures, so both sides' output is judged. ----

trouble='FAILED|[Ff]ailed|ERR|Error|mismatch'

use_dapl() {
    need dtest
    cat >dat.conf <<END
cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "cable 0" ""
scm u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "weft0 1" ""
ucm u2.0 nonthreadsafe default libdaploucm.so.2 dapl.2.0 "weft0 1" ""
END
    export DAT_OVERRIDE=$PWD/dat.conf
}

# both_print REGEX
both_print() {
    local log
    for log in out server.log; do
        has "$log" "$1"
    done
    cat out err server.log >all
    lacks all "$trouble"
}

# dapl_pair PORT REGEX COMMAND...
dapl_pair() {
    pair "$1" "${@:3}" -- -h "$host"
    both_print "$2"
}

dtest_on() {
    use_dapl
    dapl_pair 15828 'DAPL Test Complete. PASSED' dtest -P "$1" -b 4096 -B 100
}

# DAPL's providers connect over rdma_cm, over a socket, and over datagrams of their own.
test_dtest_over_rdma_cm() { dtest_on cma; }
test_dtest_over_a_socket() { dtest_on scm; }
test_dtest_over_datagrams() { dtest_on ucm; }

test_dtestcm() {
    use_dapl
    dapl_pair 15828 'DAPL Connection Test Complete' dtestcm -P cma -c 100
}

test_dtestx() {
    use_dapl
    dapl_pair 15828 'immed/atomic test PASSED' dtestx -P cma
}

test_dtestsrq() {
    use_dapl
    dapl_pair "$(cm_port 45248)" 'DAPL RC SRQ Test Complete' dtestsrq -P cma -c 8 -B 10 -t 20
}

# dapltest_client REGEX MODE OPTION...
dapltest_client() {
    expect 0 "${run[@]}" dapltest -T "$2" -s "$host" -D cma "${@:3}"
    has out "$1"
    cat out err >>clients
}

# A run shorter than a millisecond has no statistics.
test_dapltest() {
    use_dapl
    # Above 65535, the TCP ports start again at 1024.
    serve $(($(cm_port 62000) - 65536 + 1024)) dapltest -T S -D cma
    dapltest_client '- Stats -|completed successfully' T -i 100 -V -t 2 -w 4 \
        client SR 1024 3 server RW 4096 2 client RR 4096 2 server SR 256
    dapltest_client '- Statistics -' P -i 100 -p 16 -m p RW 4096 2
    dapltest_client '- Statistics -' P -i 100 -p 16 -m b RR 4096 1
    client dapltest -T Q -s "$host" -D cma
    has server.log 'Exiting'
    cat server.log >>clients
    lacks clients "$trouble"
}

# ---- UCX. Its tagged messages use RC, and its connections are set up over UD. ----

test_ucx_tagged_messages() {
    local size
    unset UCX_NET_DEVICES
    export UCX_TLS=rc_verbs,ud_verbs
    for size in 8 1048576; do
        serve 13337 ucx_perftest
        client ucx_perftest "$host" -t tag_bw -s $size -n 100 -w 10
        has out '^Final: +100 '
    done
}

run_cases
