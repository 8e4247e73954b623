#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Builds and runs the C code in the README and the manual. Usage: programs.sh COMPILER [OPTION...]
#
# Each ```c block is a whole program. If it begins with "/* NAME.c:", a case below must run NAME. If
# not, it is run as the client of an echo server, whose address is its argument.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

compiler=("$@")
pages=("$source_dir"/*.md "$source_dir"/docs/*.md)

# extract PAGE...: into NAME.c, or else PAGE-LINE.c. The compiler's messages will name the page.
extract() {
    awk '/^ *```/ { inside = 0 }
        inside && !file {
            page = FILENAME; gsub(/.*\/|\.md$/, "", page)
            file = match($0, /^\/\* [a-z_]+\.c:/) ? substr($0, 4, RLENGTH - 4) : page "-" FNR ".c"
            printf "#line %d \"%s\"\n", FNR, FILENAME >file
        }
        inside { print >file }
        /^ *```c$/ { inside = 1; file = "" }' "$@"
}

# compile NAME...
compile() {
    local name
    for name in "$@"; do
        expect 0 "${compiler[@]}" -std=c11 -pedantic -O2 -Werror -I"$build/include" "$name.c" \
            -o "$name" -L"$build/lib" -Wl,-rpath,"$build/lib" -lweft
    done
}

# open_page PAGE NAME...
open_page() {
    page=$source_dir/docs/$1.md
    extract "$page"
    compile "${@:2}"
}

# is_shown FILE: what a program printed stands in the page, line after line.
is_shown() {
    local text
    text=$(sed '/^Listening at /d' "$1")
    [[ -n $text && $(<"$page") == *$'\n'"$text"$'\n'[\$\`]* ]] || fail "$page does not show:" "$text"
}

test_every_named_program_has_a_case() {
    local file
    extract "${pages[@]}"
    for file in *.c; do
        [[ $file == *-* ]] || has "$source_dir/tests/docs/programs.sh" "\./${file%.c}( |\$)"
    done
}

test_every_other_program_runs_as_an_echo_client() {
    local file
    extract "${pages[@]}"
    listen "$examples/echo_server" 127.0.0.1:0
    for file in *-*.c; do
        compile "${file%.c}"
        expect 0 "./${file%.c}" "$address"
        [[ $file != README-* ]] || has out '^hello$'
    done
}

test_the_tutorial_echoes() {
    open_page tutorial server client
    for transport in shm tcp; do
        listen ./server 127.0.0.1:0
        expect 0 env WEFT_TRANSPORT=$transport ./client "$address"
        has out "over $transport"
        finish 0 "$server"
        cat server.log >>out
        is_shown out
    done
    expect 1 ./client "$address"
    has err 'no reply: nothing listens'
}

test_the_tutorial_fills_its_board() {
    open_page tutorial board visitor
    listen ./board 127.0.0.1:0
    expect 0 ./visitor first "$address"
    is_shown out
    expect 0 env WEFT_TRANSPORT=tcp ./visitor second "$address"
    is_shown out
    for note in {2..7}; do
        expect 0 ./visitor "$note" "$address"
    done
    has_lines out 8 '^(0: first|1: second|([2-7]): \2)$'
    for note in ninth tenth; do
        expect 1 ./visitor $note "$address"
        is_shown err
    done
}

test_the_tutorial_takes_any_size_on_any_thread() {
    open_page tutorial-servers counter sizes
    listen ./counter 127.0.0.1:0
    for transport in shm tcp; do
        expect 1 env WEFT_TRANSPORT=$transport ./sizes "$address"
        has_lines out 3 ' bytes$'
        cat err >>out
        is_shown out
    done
}

test_the_tutorial_pulls_its_own_table_alone() {
    open_page tutorial-memory lender pull
    for transport in shm tcp; do
        listen ./lender 127.0.0.1:0
        expect 1 env WEFT_TRANSPORT=$transport ./pull "$address"
        has_lines out 3 '^row '
        cat err >>out
        is_shown out
    done
}

test_the_event_loop_and_the_handler_talk() {
    open_page event-loop ticker callback
    for transport in shm tcp; do
        listen ./callback 127.0.0.1:0
        expect 0 env WEFT_TRANSPORT=$transport ./ticker "$address"
        is_shown out
        kill "$server"
        finish 0 "$server"
        is_shown server.log
    done
    expect 1 ./ticker "$address"
    has err 'nothing listens'
}

test_the_workers_free_their_client() {
    open_page event-loop ticker
    open_page threads workers
    for transport in shm tcp; do
        listen ./workers 127.0.0.1:0
        expect 0 env WEFT_TRANSPORT=$transport ./ticker "$address"
        kill "$server"
        finish 0 "$server"
        is_shown server.log
    done
}

test_the_mailboxes_are_filled() {
    open_page placing mailboxes
    for transport in shm tcp; do
        expect 0 env WEFT_TRANSPORT=$transport ./mailboxes
        is_shown out
    done
}

test_a_pool_takes_messages_of_any_size() {
    open_page pools sizes
    for transport in shm tcp; do
        expect 0 env WEFT_TRANSPORT=$transport ./sizes
        is_shown out
    done
}

run_cases
