# SPDX-License-Identifier: BSD-3-Clause
# Writes a section-3 page for each run of prototypes in weft.h, with links for its other functions,
# and weft(7) from its template, where a line such as @STATUSES@ stands for a generated part.
#
#   awk -v into=DIR -f roff.awk -f header.awk -f library.awk HEADER SETTINGS EXAMPLE TEMPLATE

function put_comment(text,    paragraphs, count, i) {
    count = split(text, paragraphs, "\n")
    for (i = 1; i <= count; i++) {
        if (sub(/^- /, "", paragraphs[i])) {
            put(".IP \\(bu 2")
            put_prose(paragraphs[i])
        } else {
            put_paragraph(paragraphs[i])
        }
    }
}

function put_statuses(list,    names, count, i) {
    count = split(list, names, " ")
    for (i = 1; i <= count; i++)
        put_item(names[i], status_text[names[i]])
}

function put_references(list,    names, count, i) {
    count = split(list, names, " ")
    for (i = 1; i <= count; i++)
        put(".BR " names[i] (names[i] == "weft" ? " (7)" : " (3)") (i < count ? "," : ""))
}

function has(list, word) {
    return index(" " list " ", " " word " ") > 0
}

# Appends to `list` the words of `text` that are keys of `table`. The header shortens a run of
# statuses to "WEFT_E_NO_REGION, _RANGE".
function add_mentions(list, text, table,    words, count, i, word) {
    count = split(text, words, /[^A-Za-z0-9_]+/)
    for (i = 1; i <= count; i++) {
        word = (words[i] ~ /^_/ ? "WEFT_E" : "") words[i]
        if (word in table && !has(list, word))
            list = join(list, word)
    }
    return list
}

# The types that a page needs: those that it names, those that they name, and so on.
function types_of(group,    list, names, i, j) {
    list = add_mentions("", group_code[group] group_text[group], type_code)
    for (i = 1; i <= split(list, names, " "); i++) {
        list = add_mentions(list, type_code[names[i]], type_code)
        for (j = 1; j <= members[names[i]]; j++)
            list = add_mentions(list, member_text[names[i], j], type_code)
    }
    return list
}

function put_type(name,    i) {
    put(".SS " name)
    put_code(type_code[name])
    put_comment(type_text[name])
    for (i = 1; i <= members[name]; i++) {
        put_comment(member_heading[name, i])
        if (member_text[name, i] != "")
            put_item(member[name, i], member_text[name, i])
    }
}

# Breaks prototypes between their parameters, to fit a terminal.
function wrap(code,    prototypes, count, i, parts, j, line, done) {
    count = split(code, prototypes, "\n")
    for (i = 1; i < count; i++) {
        line = ""
        for (j = 1; j <= split(replace(prototypes[i], ", ", ",\n"), parts, "\n"); j++) {
            if (line != "" && length(line parts[j]) > 70) {
                done = done line "\n"
                line = "       "
            }
            line = join(line, parts[j])
        }
        done = done line "\n"
    }
    return done
}

# The first clause of a comment, unless that only lists errors.
function summary(group,    text) {
    text = group_text[group]
    sub(/([.;:] |[.]?\n|[.]$|, which ).*/, "", text)
    gsub(/`/, "", text)
    return uncapitalise(text == "" || text == "Errors" ? group_section[group] : text)
}

function put_errors(group, own,    common) {
    if (group_code[group] !~ /^int /)
        return
    put(".SH ERRORS")
    put_comment(own)
    match(overview, /Errors[.] [^\n]*/)
    common = substr(overview, RSTART + 8, RLENGTH - 8)
    put_paragraph(common)
    put_statuses(add_mentions("", own " " common, status_text))
}

function put_see_also(group,    list, i, names) {
    list = add_mentions(group_names[group], group_text[group], functions)
    for (i = 1; i <= groups; i++)
        if (group_section[i] == group_section[group])
            list = add_mentions(list, group_names[i], functions)
    put(".SH SEE ALSO")
    put_references(substr(list, length(group_names[group]) + 2) " weft")
}

function write_function_page(group,    names, text, errors, types, i) {
    split(group_names[group], names, " ")
    text = group_text[group]
    if (match(text, /(^|\n)Errors: /)) {
        errors = substr(text, RSTART + RLENGTH)
        text = substr(text, 1, RSTART - 1)
    }

    page = into "/man3/" names[1] ".3"
    put_title(names[1], 3, replace(group_names[group], " ", ", "), summary(group))
    put(".SH SYNOPSIS")
    put_code("#include <weft.h>\n\n" wrap(group_code[group]))
    put_paragraph("Compile and link with `pkg-config --cflags --libs weft`.")
    if (text != "") {
        put(".SH DESCRIPTION")
        put_comment(text)
    }
    for (i = 1; i <= split(types_of(group), types, " "); i++) {
        if (i == 1)
            put(".SH TYPES")
        put_type(types[i])
    }
    put_errors(group, errors)
    put_see_also(group)
    close(page)

    for (i = 2; i in names; i++)
        if (system("ln -s " names[1] ".3 '" into "/man3/" names[i] ".3'") != 0)
            exit 1
}

function put_index(    i) {
    for (i = 1; i <= groups; i++) {
        if (group_section[i] != group_section[i - 1])
            put(".SS " group_section[i])
        put(".TP")
        put(replace(replace(group_names[i], " ", ", "), "weft_[a-z0-9_]+", "\\fB@\\fP(3)"))
        put_prose(summary(i))
    }
}

function put_constants(    names, i) {
    for (i = 1; i <= split(constants, names, " "); i++)
        put_item(names[i] " " constant_value[names[i]], constant_text[names[i]])
}

function put_settings(    i, cells) {
    for (i = 1; i <= settings; i++) {
        split(setting[i], cells, / *[|] */)
        gsub(/`/, "", cells[2])
        put_item(cells[2], cells[4] " Default: " cells[3] ".")
    }
}

# A row of the table, with the links taken out.
FILENAME ~ /[.]md$/ && /^[|] `WEFT_/ {
    while (match($0, /\[[^]]*\][(][^)]*[)]/))
        $0 = substr($0, 1, RSTART - 1) substr($0, RSTART + 1, index(substr($0, RSTART), "]") - 2) \
            substr($0, RSTART + RLENGTH)
    setting[++settings] = $0
}

FILENAME ~ /[.]c$/ && (example != "" || /^#include/) {
    example = example $0 "\n"
}

FILENAME ~ /[.]in$/ && !/^[.]\\"/ {
    page = into "/man7/weft.7"
    if ($0 == "@TITLE@")
        put_title("weft", 7, "weft", uncapitalise(description))
    else if ($0 == "@OVERVIEW@")
        put_comment(substr(overview, index(overview, "\n") + 1))
    else if ($0 == "@FUNCTIONS@")
        put_index()
    else if ($0 == "@CONSTANTS@")
        put_constants()
    else if ($0 == "@STATUSES@")
        put_statuses(statuses)
    else if ($0 == "@SETTINGS@")
        put_settings()
    else if ($0 == "@EXAMPLE@")
        put_code(example)
    else
        put($0)
}

END {
    for (group = 1; group <= groups; group++)
        for (i = split(group_names[group], names, " "); i > 0; i--)
            functions[names[i]]
    for (group = 1; group <= groups; group++)
        write_function_page(group)
}
