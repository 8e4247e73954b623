#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Holds the names in docs/architecture.md to the source.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

page=$source_dir/docs/architecture.md

test_each_file_that_it_names_exists() {
    local file
    grep -oE '\b[a-z]+(/[a-z_0-9]+)+\.[ch]\b' "$page" >files
    has files link/rx.c
    while read -r file; do
        [[ -f $source_dir/src/$file || -f $source_dir/$file ]] || fail "there is no $file"
    done <files
}

test_each_function_of_a_step_is_in_a_file_of_that_step() {
    local functions files function
    sed -n '/^## The data path/,/^## /p' "$page" | grep -E '^\| [0-9]+ \|' |
        cut -d '|' -f 3,4 | tr -d '`,' >steps
    has steps weft_poll
    while IFS='|' read -r functions files; do
        read -ra files <<<"$files"
        for function in $functions; do
            grep -qE "^[a-zA-Z].*[ *]$function\(" "${files[@]/#/$source_dir/src/}" ||
                fail "$function is not defined in ${files[*]}"
        done
    done <steps
}

run_cases
