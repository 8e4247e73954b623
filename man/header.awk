# SPDX-License-Identifier: BSD-3-Clause
# Reads weft.h into these tables. A comment's paragraphs are separated by newlines.
#
#   overview                         the comment that opens the file
#   constants, constant_text[name]   the macros that have a comment
#   statuses, status_text[name]
#   type_code[name]                  a struct or enum, without its comments
#   type_text[name]
#   members[name], member[name, i], member_text[name, i], member_heading[name, i]
#   groups                           the number of runs of prototypes; a run shares one comment
#   group_names[i], group_code[i], group_text[i], group_section[i]
#
# `constants`, `statuses` and `group_names[i]` are lists with spaces in between.

function add_to_comment(line) {
    sub(/^ *(\/[*]|[*]\/|[*])/, "", line)
    sub(/[*]\/$/, "", line)
    line = trim(line)
    if (line == "" || line ~ /^(- |Errors: )/)
        comment = comment (comment ~ /[^\n]$/ ? "\n" : "")
    comment = comment (comment ~ /[^\n]$/ ? " " : "") line
}

function take_comment(    text) {
    text = comment
    comment = ""
    sub(/\n$/, "", text)
    return text
}

# Removes the comment at the end of the line, and returns its text.
function take_trailing_comment(    text) {
    if (!match($0, / *\/[*] .* [*]\/$/))
        return ""
    text = substr($0, RSTART)
    $0 = substr($0, 1, RSTART - 1)
    gsub(/^ *\/[*] | [*]\/$/, "", text)
    return text
}

# A comment above a member that has one of its own is a heading for those that follow.
function read_member(    above, beside, i) {
    above = take_comment()
    beside = take_trailing_comment()
    type_code[type] = type_code[type] $0 "\n"
    i = ++members[type]
    member[type, i] = match($0, /[(][*][a-z_]+/) ? substr($0, RSTART + 2, RLENGTH - 2) : \
        match($0, /[A-Za-z0-9_]+( =|[[,;])/) ? substr($0, RSTART, RLENGTH) : ""
    sub(/( =|[[,;])$/, "", member[type, i])
    member_text[type, i] = beside != "" ? beside : above
    member_heading[type, i] = beside != "" ? above : ""
}

function read_prototype() {
    if (previous !~ /[)];$/ && /^WEFT_API /) {
        group_text[++groups] = take_comment()
        group_section[groups] = section
    }
    if (sub(/^WEFT_API /, "") && match($0, /weft_[a-z0-9_]+[(]/))
        group_names[groups] = join(group_names[groups], substr($0, RSTART, RLENGTH - 1))
    group_code[groups] = group_code[groups] (/^ / ? " " trim($0) : $0) (/;$/ ? "\n" : "")
}

function read_header_line() {
    if (/^\/[*] (SPDX|clang-format)/) {
        return
    } else if (/^\/[*] ---- /) {
        section = $0
        gsub(/^\/[*] -+ | -+ [*]\/$/, "", section)
    } else if (in_comment || /^ *\/[*]/) {
        in_comment = !/[*]\/$/
        add_to_comment($0)
    } else if (/^#ifndef WEFT_H/) {
        overview = take_comment()
    } else if (/^#define WEFT_.*[*]\/$/) {
        constants = join(constants, $2)
        constant_value[$2] = $3
        constant_text[$2] = take_trailing_comment()
    } else if (match($0, /X[(]WEFT_[A-Z0-9_]+/)) {
        statuses = join(statuses, name = substr($0, RSTART + 2, RLENGTH - 2))
        match($0, /".*"/)
        status_text[name] = substr($0, RSTART + 1, RLENGTH - 2)
    } else if (/^(typedef struct|enum) weft_[a-z_]+ [{]/ && !/weft_status/) {
        type = $(NF - 1)
        type_code[type] = $0 "\n"
        type_text[type] = take_comment()
    } else if (type != "" && /^[}]/) {
        type_code[type] = type_code[type] $0
        type = ""
    } else if (type != "" && NF) {
        read_member()
    } else if (/^WEFT_API / || in_prototype) {
        in_prototype = !/;$/
        read_prototype()
    } else if (NF == 0) {
        comment = ""
    }
}

FILENAME ~ /[.]h$/ {
    read_header_line()
    previous = $0
}
