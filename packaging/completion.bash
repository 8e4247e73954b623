# SPDX-License-Identifier: BSD-3-Clause
# Bash completion for the weft command. It reads the command's own help.
# shellcheck shell=bash

# The terms of the "  TERM, TERM  text" rows under a heading, one a line: "-h", "--count N".
_weft_terms() {
    sed -nE "/^$1.*:\$/,/^\$/ { /^  [^ ]/ { s/^  //; s/  .*//; s/, /\\n/g; p } }" <<<"$2"
}

# Completes the last item of a list that has commas in between.
_weft_list() {
    mapfile -t COMPREPLY < <(compgen -P "${2%"${2##*,}"}" -W "$1" -- "${2##*,}")
}

# Completes what the help calls $1.
_weft_value() {
    case $1 in
    *--test\ *) _weft_list "$(_weft_terms Tests "$3")" "$2" ;;
    *--transport\ *) _weft_list "shm verbs tcp ucx" "$2" ;;
    *PID*) mapfile -t COMPREPLY < <(compgen -W "$(ps -o pid= -u "$EUID")" -- "$2") ;;
    *FILE* | *DIR*) compopt -o default ;;
    esac
}

# Prints the index of the first word after `weft run` and its options.
_weft_operand() {
    local start=2
    while ((start < COMP_CWORD)) && [[ ${COMP_WORDS[start]} == --?* ]]; do ((++start)); done
    echo "$start"
}

# What follows `weft run` is another command line.
_weft_program() {
    local start
    start=$(_weft_operand)
    [[ ${COMP_WORDS[start]} != -- ]] || ((++start))
    if declare -F _command_offset >/dev/null; then
        _command_offset "$start"
    elif ((COMP_CWORD == start)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$1")
    else
        compopt -o default
    fi
}

_weft() {
    local weft=${1/#\~\//$HOME/} word=$2 previous=$3 subcommand=() help options option
    COMPREPLY=()
    ((COMP_CWORD == 1)) || subcommand=("${COMP_WORDS[1]}")
    help=$("$weft" --help "${subcommand[@]}" 2>/dev/null) || return 0
    options=$(_weft_terms Options "$help")

    # Bash makes three words of --option=value.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=
    while read -r option; do
        if [[ $option == "$previous "* ]]; then
            _weft_value "$option" "$word" "$help"
            return 0
        fi
    done <<<"$options"

    if [[ $help == *PROGRAM\ \[ARGUMENT* && ($COMP_CWORD -gt $(_weft_operand) || $word != -*) ]]; then
        _weft_program "$word"
    elif [[ $word == -* ]]; then
        _weft_list "$(cut -d ' ' -f 1 <<<"$options")" "$word"
    elif ((COMP_CWORD == 1)); then
        _weft_list "$(_weft_terms Commands "$help")" "$word"
    else
        _weft_value "${help%%$'\n'*}" "$word" "$help"
    fi
    return 0
}

complete -F _weft weft
