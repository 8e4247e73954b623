#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The generated manual is well formed, and leaves nothing out.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

manual=$build/share/man

# render PAGE...: as plain text, a paragraph a line, in the file `page`.
render() {
    expect 0 mandoc -Tascii -Owidth=1000 "$@"
    sed 's/.\x08//g' out >page
}

words_of() {
    grep -oE '[[:alnum:]_]+' | LC_ALL=C sort -u
}

# holds_words FILE: each of the file's words is on the page.
holds_words() {
    words_of <page >shown
    words_of <"$1" | LC_ALL=C comm -23 - shown >missing
    is_empty missing
}

test_mandoc_has_no_warning() {
    expect 0 mandoc -Tlint -Wwarning "$manual"/man*/*
}

test_each_exported_function_has_a_page() {
    local name names
    names=$(nm -D --defined-only "$build/lib/libweft.so" |
        sed -nE '/weft_private_/d; s/.* (weft_\w+).*/\1/p')
    for name in $names; do
        render "$manual/man3/$name.3"
        has page "[ *]$name\([a-z]"
    done
    [[ $(wc -w <<<"$names") == $(find "$manual/man3" -name '*.3' | wc -l) ]] || fail "a page too many"
}

test_a_page_has_its_types_and_errors() {
    render "$manual"/man3/weft_post.3
    has page '^ +weft_post - posts operations in order'
    has page '^ +typedef struct weft_remote \{$'
    has page '^ +WEFT_FENCE = 1 << 2,$'
    has page "^ +the connection's send queue is full"
    has_lines page 0 'weft_pool_options|WEFT_E_IN_USE'
}

test_no_comment_of_the_header_is_lost() {
    render "$manual"/man7/weft.7 "$manual"/man3/*
    sed -nE '1,3d; /SPDX|clang-format|---- /d; s/ Errors:/ /; s#^ \* |.*/\* ##p' \
        "$source_dir/include/weft.h" >comments
    has comments 'Posts operations'
    holds_words comments
}

test_the_overview_has_each_setting() {
    render "$manual"/man7/weft.7
    expect 0 "$weft" info
    grep -oE 'WEFT_[A-Z_]+' out >settings
    holds_words settings
}

test_the_command_page_has_all_of_the_help() {
    local name
    [[ -z $WEFT_BUILD_SANITIZE ]] || skip "a build with sanitizers has no weft(1)"
    render "$manual"/man1/weft.1
    for name in "" $("$weft" --help | sed -n '/^Commands:/,/^$/s/^  \(\S\+\).*/\1/p'); do
        "$weft" --help ${name:+"$name"} | sed 's/^Usage://'
    done >help
    has help '--duration'
    holds_words help
}

run_cases
