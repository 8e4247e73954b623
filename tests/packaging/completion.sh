#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Bash completion of the weft command.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"
# shellcheck source=../../packaging/completion.bash
source "$source_dir/packaging/completion.bash"

# The builtin works only under readline, which would now offer file names.
compopt() {
    [[ $* != '-o default' ]] || COMPREPLY=('(files)')
}

# press_tab WORD...: after "weft WORD...", with the offers in the file `offers`.
press_tab() {
    COMP_WORDS=("$weft" "$@")
    COMP_CWORD=$#
    _weft "$weft" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}" >offers
}

test_subcommands() {
    press_tab ''
    has offers '^bench info .*ping run'
    press_tab pi
    has offers '^ping$'
    press_tab --v
    has offers '^--version$'
    press_tab nonsense -
    has offers '^$'
}

test_options() {
    press_tab ping -
    has offers '^--count --timeout --transport .*-h --help$'
    press_tab bench --json --dur
    has offers '^--duration$'
    press_tab ping --count ''
    has offers '^$'
}

test_lists_of_tests() {
    press_tab bench --test send-lat,ato
    has offers '^send-lat,atomic-lat$'
    press_tab bench --test = conn
    has offers '^connect-rate$'
}

test_the_transports_are_those_of_weft_info() {
    press_tab ping --transport ''
    expect 0 "$weft" info
    has offers "^$(sed -n '/^Transports/,/^$/s/^  \([a-z]\+\) .*/\1/p' out | xargs)\$"
}

test_the_program_after_run() {
    press_tab run -- printen
    has offers '^printenv'
    press_tab run printenv --h
    has offers '^\(files\)$'
    press_tab run --h
    has offers '^--help$'
    press_tab run --o
    has offers '^--ofi$'
    press_tab run --v
    has offers '^--verbs$'
    press_tab run --ofi --h
    has offers '^--help$'
    press_tab run --ofi -- printen
    has offers '^printenv'
}

run_cases
