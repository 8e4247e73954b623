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

# The generators leave redundant paragraph macros and write dates their own way; both are harmless.
test_mandoc_has_no_warning() {
    mandoc -Tlint -Wwarning "$manual"/man*/* >warnings || [[ $? == 2 ]] || fail "$(<warnings)"
    expect 1 grep -Ev 'WARNING: (skipping paragraph macro|cannot parse date)' warnings
}

test_each_exported_function_has_a_page() {
    local name names
    names=$(nm -D --defined-only "$build/lib/libweft.so" |
        sed -nE '/weft_private_/d; s/.* (weft_\w+).*/\1/p')
    has <(echo "$names") '^weft_send$'
    for name in $names; do
        render "$manual/man3/$name.3"
        has_lines page 2 "^ +[a-z *]+ $name \([a-z]" # in the synopsis, and above its description
    done
}

test_each_page_is_named_for_weft() {
    expect 0 find "$manual" -mindepth 2 ! -name 'weft*'
    is_empty out
}

test_types_and_errors_have_pages() {
    render "$manual"/man3/weft_post.3
    has page '^ +Errors: .*WEFT_E_AGAIN'
    has_lines page 0 'weft_pool_options|WEFT_E_IN_USE'
    render "$manual"/man3/weft_remote.3
    has page '^ +uint32_t key$'
    render "$manual"/man3/weft_flags.3
    has page 'WEFT_FENCE = 1 << 2,'
    render "$manual"/man3/weft_status.3
    has page "^ +the connection's send queue is full"
}

test_no_comment_of_the_header_is_lost() {
    render "$manual"/man3/*
    sed -nE '/SPDX|clang-format/d; s#^ +\* |.*/\* ##p' "$source_dir/include/weft.h" >comments
    has comments 'Errors: '
    holds_words comments
}

test_the_overview_has_each_setting() {
    render "$manual"/man7/weft.7
    expect 0 "$weft" info
    grep -oE 'WEFT_[A-Z_]+' out >settings
    holds_words settings
}

test_the_command_pages_have_all_of_the_help() {
    local name
    [[ -z $WEFT_BUILD_SANITIZE ]] || skip "a build with sanitizers has no weft(1)"
    for name in "" $("$weft" --help | sed -n '/^Commands:/,/^$/s/^  \(\S\+\).*/\1/p'); do
        render "$manual/man1/weft${name:+-$name}.1"
        has page "^ +weft${name:+-$name} - "
        "$weft" --help ${name:+"$name"} | sed -E 's/^(Usage|Options|Examples)://' >help
        holds_words help
    done
    render "$manual"/man1/weft-bench.1
    has page '^ +--duration SECONDS'
    has page '^ +weft bench$'
}

run_cases
