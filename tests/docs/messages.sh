#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Holds docs/troubleshooting.md to the source.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

page=$source_dir/docs/troubleshooting.md
header=$source_dir/include/weft.h

# The sources of the library, with each string that is split over lines put together again.
sources() {
    find "$header" "$source_dir/src" -name '*.[ch]' -exec cat {} + | sed -zE 's/"\s*\n\s*"//g'
}

# shellcheck disable=SC2016 # the backquotes are Markdown's
quoted_messages() {
    sed -nE 's/^\|( `WEFT_[A-Z_]+`)? \| `([^`]+)` \|.*/\2/p' "$page"
}

test_each_status_has_a_row_with_its_text() {
    sed -nE 's/^ +X\((WEFT_[A-Z_]+), +-?[0-9]+, "(.*)"\).*/| \x60\1\x60 | \x60\2\x60 |/p' "$header" >rows
    has_lines rows "$(grep -c '^ *X(WEFT_' "$header")" .
    while read -r row; do
        grep -Fq -- "$row" "$page" || fail "$page lacks a row that begins: $row"
    done <rows
}

test_each_quoted_message_is_in_the_source() {
    local message
    sources >text
    quoted_messages >messages
    has_lines "$page" "$(wc -l <messages)" '^\|( .WEFT_[A-Z_]+.)? \| '
    while read -r message; do
        # What varies is a conversion of printf, or the end of the string.
        # shellcheck disable=SC2001 # one class, not a loop over its characters
        message=$(sed 's/[][\\.*^$+?(){}|]/\\&/g' <<<"$message")
        grep -Eq -- "${message//…/(%[0-9.*]*[a-z]+|\")}" text || fail "not in the source: $message"
    done <messages
}

run_cases
