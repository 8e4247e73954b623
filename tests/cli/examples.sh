#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the example programs and of the demo.
# shellcheck source=cases.bash
source "$(dirname "$0")/cases.bash"

test_the_echo_client_fits_on_a_screen() {
    local client=$source_dir/examples/echo_client.c
    (($(wc -l <"$client") <= 36)) || fail 'more than 36 lines'
    (($(grep -Eo 'weft_[a-z_]+\(' "$client" | sort -u | wc -l) <= 7)) || fail 'more than 7 calls'
}

test_echo_answers_over_each_transport() {
    listen "$examples/echo_server" 127.0.0.1:0
    for transport in shm tcp; do
        expect 0 env WEFT_TRANSPORT=$transport "$examples/echo_client" "$address"
        has out '^hello$'
    done
    has_lines server.log 1 .
    expect 1 "$examples/echo_server" "$address"
    has err 'in use'
}

test_the_echo_client_says_why_it_has_no_reply() {
    find_deserted_address
    expect 1 "$examples/echo_client" "$address"
    has err 'nothing listens'
    expect 1 "$examples/echo_client" nonsense
    has err 'malformed address'
    expect 1 env WEFT_TRANSPORT=pigeon "$examples/echo_client" "$address"
    has err 'unknown value'
    listen "$weft" bench --listen 127.0.0.1:0
    expect 1 "$examples/echo_client" "$address"
    has err 'rejected'
}

# copy FROM TO
copy() {
    listen "$examples/file_receive" 127.0.0.1:0 "$2"
    expect 0 "$examples/file_send" "$1" "$address"
    finish 0 "$server"
    cmp "$1" "$2"
}

test_files_of_any_length_are_copied() {
    need_storage
    mkdir copies
    for length in 0 1 4097 30000001; do
        head -c $length /dev/urandom >original
        for transport in shm tcp; do
            WEFT_TRANSPORT=$transport copy original copies/$transport
            has out "^Copied $length bytes over $transport"
        done
    done
    [[ $(echo copies/*) == 'copies/shm copies/tcp' ]] || fail "left behind: $(echo copies/*)"
}

test_a_replaced_file_keeps_its_permissions() {
    need_storage
    echo new >new
    echo 'old, and longer' >old
    chmod 640 old
    copy new old
    [[ $(stat --format=%a old) == 640 ]] || fail "$(stat old)"
}

test_a_file_survives_being_copied_onto_itself() {
    need_storage
    echo precious >only
    copy only only
    has only '^precious$'
}

test_bad_files_are_explained() {
    refuses '^Usage: file_send' "$examples/file_send"
    refuses '^Usage: file_receive' "$examples/file_receive" 127.0.0.1:0
    expect 1 "$examples/file_send" absent 127.0.0.1:0
    has err 'cannot open absent: No such file'
    mkfifo pipe
    for odd in . pipe; do
        expect 1 "$examples/file_send" "$odd" 127.0.0.1:0
        has err 'not a regular file'
        expect 1 "$examples/file_receive" 127.0.0.1:0 "$odd"
        has err 'not a regular file'
    done
    expect 1 "$examples/file_send" /proc/version 127.0.0.1:0
    has err 'does not tell its length'
    expect 1 "$examples/file_receive" 127.0.0.1:0 absent/file
    has err 'cannot create absent/file'
}

# is_untouched FOLDER: it holds just the file `old`, as it was.
is_untouched() {
    [[ $(ls -A "$1") == old && $(<"$1/old") == precious ]] || fail "$(ls -lA "$1")"
}

test_a_receiver_with_no_room_loses_nothing() {
    mkdir folder
    echo precious >folder/old
    truncate --size 1G large
    listen prlimit --fsize=$((256 << 20)) "$examples/file_receive" 127.0.0.1:0 folder/old
    expect 1 "$examples/file_send" large "$address"
    has err 'the receiver refused: no room for the file'
    finish 1 "$server"
    is_untouched folder
}

test_a_receiver_ignores_strangers_and_cleans_up_when_stopped() {
    mkdir folder
    echo precious >folder/old
    listen "$examples/file_receive" 127.0.0.1:0 folder/old
    expect 1 "$examples/echo_client" "$address"
    kill "$server"
    finish 143 "$server"
    is_untouched folder
}

test_a_destination_in_memory_is_refused() {
    [[ -w /dev/shm && $(stat --file-system --format=%T /dev/shm) == tmpfs ]] || skip 'no tmpfs'
    memory=$(mktemp -d /dev/shm/weft-test.XXXXXX)
    trap 'end_jobs; rm -rf "$memory"' EXIT
    echo precious >"$memory/old"
    listen "$examples/file_receive" 127.0.0.1:0 "$memory/old"
    expect 1 "$examples/file_send" "$weft" "$address"
    has err 'not on storage'
    finish 1 "$server"
    is_untouched "$memory"

    ln -s "$build/bin" "$build/examples" "$memory"
    expect 1 "$source_dir/scripts/demo" "$memory" --test send-lat --duration 0.002
    has err 'is in memory. Build on a disk'
}

test_the_demo_measures_and_copies() {
    need_storage
    ln -s "$build/bin" "$build/examples" .
    expect 0 "$source_dir/scripts/demo" . --test send-lat --duration 0.002
    has_lines out 2 '^(shm|tcp) +send-lat'
    has_lines out 2 '^(shm|tcp) +Copied [1-9]'
    has_lines out 3 "SHA-256 $(sha256sum <"$(command -v cc)" | cut -c1-64)$"
    has out '^The checksums match'
    [[ -z $(compgen -G 'demo.*') ]] || fail 'the copies were left behind'
}

run_cases
