#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of weft keygen, and of WEFT_KEY_FILE in whole programs.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

test_keygen_writes_one_private_key() {
    expect 0 "$weft" keygen key
    has key '^weft-key-1 [0-9a-f]{72}$'
    [[ $(stat -c %a key) == 600 ]] || fail 'others can read the key'
    cp key copy
    expect 1 "$weft" keygen key
    has err 'never overwritten'
    cmp key copy
    refuses 'name the file' "$weft" keygen
    refuses "unexpected argument 'b'" "$weft" keygen a b
}

test_ping_tells_the_transport_or_why_it_is_refused() {
    "$weft" keygen key
    listen env WEFT_KEY_FILE=key "$examples/echo_server" 127.0.0.1:0
    expect 0 env WEFT_KEY_FILE=key WEFT_TRANSPORT=tcp "$weft" ping --count 1 "$address"
    has out tls
    expect 1 "$weft" ping --count 1 "$address"
    has err 'set WEFT_KEY_FILE'
}

test_without_its_module_a_key_is_an_error() {
    "$weft" keygen key
    install_under prefix
    expect 1 env WEFT_KEY_FILE=key LD_LIBRARY_PATH=prefix/lib prefix/bin/weft info
    has err 'a key needs TLS.*weft-tls.so'
}

test_the_systems_openssl_settings_do_not_break_a_key() {
    "$weft" keygen key
    printf '%s\n' 'openssl_conf = main' '[main]' 'ssl_conf = ssl' '[ssl]' 'system_default = strict' \
        '[strict]' 'VerifyMode = Require' 'Protocol = -TLSv1.3' >openssl.cnf
    expect 0 env OPENSSL_CONF=openssl.cnf WEFT_KEY_FILE=key "$weft" info
    has out '^  tcp +works'
}

run_cases
