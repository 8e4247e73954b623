#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# abi/check lets compatible growth pass, and nothing else. Each case edits a copy of the header.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

build_library() {
    abi/outline.py <include/weft.h >library.c
    expect 0 cc -shared -fPIC -Iinclude library.c -o library.so \
        -Wl,-soname,libweft.so.0,--version-script=src/libweft.map
}

record() {
    mkdir include src
    cp -r "$source_dir/abi" .
    rm abi/*.abi
    cp "$source_dir/include/weft.h" include
    cp "$source_dir/src/libweft.map" src
    build_library
    expect 0 abi/check --record library.so
}

# check_edit STATUS SED-SCRIPT
check_edit() {
    sed -E "$2" "$source_dir/include/weft.h" >include/weft.h
    expect 1 cmp include/weft.h "$source_dir/include/weft.h"
    build_library
    expect "$1" abi/check library.so
}

breaks() {
    check_edit 1 "$1"
    has err 'this change breaks programs'
}

append='s/^\} weft_pool_options;/    int more;\n&/'

test_growth_passes() {
    record
    echo 'WEFT_NEXT { global: weft_more; } WEFT_0;' >>src/libweft.map
    check_edit 0 "$append
        s/^\} weft_conn_info;/    char more[64];\n&/
        s/^    WEFT_STATE_CLOSED,/&\n    WEFT_STATE_MORE,/
        s/^    X\(WEFT_OK.*/&\n    X(WEFT_E_MORE, -999, \"more\") \\\\/
        s/^#define WEFT_FOREVER.*/&\n#define WEFT_MORE 1/
        s/^WEFT_API .*weft_version.*/&\nWEFT_API int weft_more(void);/"
}

test_a_changed_function_fails() {
    record
    breaks '/^WEFT_API .*weft_version/d'
    breaks 's/(weft_poll\(.*)int max/\1size_t max/'
    sed -i 's/WEFT_0/WEFT_MOVED/' src/libweft.map
    breaks "$append"
}

test_a_changed_struct_fails() {
    record
    breaks 's/^\} weft_event;/    uint64_t more;\n&/'
    breaks 's/^    size_t lend_size;/    size_t more;\n&/'
    breaks "$append; s/^    size_t lend_size;/    double lend_size;/"
    # Old programs leave their padding unset.
    breaks 's/^\} weft_listener_info;/    uint32_t more;\n&/'
}

test_a_changed_value_fails() {
    record
    breaks 's/(X\(WEFT_E_AGAIN, +)-1/\1-999/'
    breaks 's/^    WEFT_STATE_NEW,/    WEFT_STATE_MORE,\n&/'
    breaks 's/^(#define WEFT_FOREVER) \(-1\)/\1 (-2)/'
}

test_a_function_that_the_map_lacks_fails() {
    record
    check_edit 1 's/^WEFT_API .*weft_version.*/&\nWEFT_API int weft_more(void);/'
    has err 'does not name weft_more'
}

test_a_library_that_differs_from_its_header_fails() {
    record
    sed -i '/^WEFT_API .*weft_version/d' include/weft.h
    expect 1 abi/check library.so
    has err 'does not export what weft.h and libweft.map say'
}

test_a_record_is_never_replaced_and_each_one_counts() {
    record
    expect 1 abi/check --record library.so
    has err 'exists; raise WEFT_VERSION'
    local next='s/^(#define WEFT_VERSION) .*/\1 "99.0.0"/; s/^(#define WEFT_FOREVER) \(-1\)/\1 (-2)/'
    breaks "$next"
    expect 0 abi/check --record library.so
    breaks "$next"
}

run_cases
