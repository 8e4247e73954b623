# SPDX-License-Identifier: BSD-3-Clause
# What the manual's generators share: writing man(7) to the file `page`. The command line sets
# `version` and `date`.

function put(line) {
    print line > page
    at_heading = line ~ /^[.]S[HS] /
}

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

function join(left, right) {
    return left == "" || right == "" ? left right : left " " right
}

function uncapitalise(text) {
    return tolower(substr(text, 1, 1)) substr(text, 2)
}

# As gsub(), whose treatment of backslashes differs between awks. An @ stands for the match.
function replace(text, pattern, template,    done, parts) {
    split(template, parts, "@")
    while (match(text, pattern)) {
        done = done substr(text, 1, RSTART - 1) parts[1]
        if (template ~ /@/)
            done = done substr(text, RSTART, RLENGTH) parts[2]
        text = substr(text, RSTART + RLENGTH)
    }
    return done text
}

# Text that roff shows as it is, fit to be copied into a terminal.
function escape(text) {
    text = replace(text, "\\\\", "\\e")
    text = replace(text, "-", "\\-")
    text = replace(text, "'", "\\(aq")
    text = replace(text, "\\^", "\\(ha")
    return (text ~ /^[.]/ ? "\\&" : "") text
}

# Weft's names become bold, and `what is in backquotes` italic.
function put_prose(text) {
    text = replace(escape(text), "(weft|WEFT)_[A-Za-z0-9_]+", "\\fB@\\fP")
    text = replace(text, "`[^`]+`", "\\fI@\\fP")
    gsub(/`/, "", text)
    put(text)
}

function put_title(name, section, names, summary) {
    put(".TH " toupper(name) " " section " " date " \"Weft " version "\" \"Weft Manual\"")
    put(".nh")
    put(".ad l")
    put(".SH NAME")
    put(names " \\- " escape(summary))
}

function start_paragraph() {
    if (!at_heading)
        put(".PP")
}

function put_paragraph(text) {
    start_paragraph()
    put_prose(text)
}

function put_item(term, text) {
    put(".TP")
    put("\\fB" escape(term) "\\fP")
    put_prose(text)
}

function put_code(code,    lines, count, i) {
    start_paragraph()
    put(".EX")
    count = split(code, lines, "\n")
    for (i = 1; i <= count; i++)
        if (i < count || lines[i] != "")
            put(escape(lines[i]))
    put(".EE")
}
