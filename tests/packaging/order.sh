#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The order of files that the folders' main headers state, and the script that checks it.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

check=$source_dir/scripts/check_order.py

test_each_folder_keeps_its_stated_order() {
    local headers
    mapfile -t headers < <(grep -rl '^ \* Files, in order\.' "$source_dir"/{src,compat,python})
    printf '%s\n' "${headers[@]}" >headers
    for folder in api core link link/setup verbs cci dat ibverbs libfabric pscom rdmacm rma2 rpma; do
        has headers "/$folder/[a-z]+\.h$"
    done
    expect 0 "$check" "$build" "${headers[@]}"
}

test_an_upward_call_and_an_unlisted_file_fail() {
    echo 'int low(void) { return 0; }' >low.c
    echo 'int low(void); int high(void) { return low(); }' >high.c
    expect 0 cc -c low.c high.c
    cat >compile_commands.json <<END
[{"directory": "$PWD", "file": "$PWD/low.c", "command": "cc -o low.o"},
 {"directory": "$PWD", "file": "$PWD/high.c", "command": "cc -o high.o"}]
END
    printf ' *   %s.c text\n' low high >main.h
    expect 0 "$check" . main.h
    printf ' *   %s.c text\n' high low >main.h
    expect 1 "$check" . main.h
    has err 'high.c uses low of low.c'
    printf ' *   %s.c text\n' low >main.h
    expect 1 "$check" . main.h
    has err 'differ in high.c'
}

run_cases
