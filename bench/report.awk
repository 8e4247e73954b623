# SPDX-License-Identifier: BSD-3-Clause
# Prints the figures of figures.awk in the `format` "markdown", "json" or
# "curves TRANSPORT TEST".

END {
    if (format == "json")
        print_json()
    else if (format == "markdown")
        print_markdown()
    else
        print_curves()
}

# ---- Markdown ----

# Three significant digits, and no exponent.
function digits(value,    decimals) {
    if (value == "")
        return ""
    for (decimals = 0; decimals < 8 && value * 10 ^ decimals < 99.95; decimals++)
        continue
    return sprintf("%." decimals "f", value)
}

function bytes(count) {
    return count % 2 ^ 20 == 0 ? count / 2 ^ 20 " MiB" : count % 1024 ? count " B" : count / 1024 " KiB"
}

function figure_cell(row, side,    value) {
    value = figure(row, side)
    return " " (value == "" ? "" : digits(value) " " unit(row) " ") "|"
}

function ratio_cell(row,    value) {
    value = ratio(row)
    if (value == "")
        return " not measured |"
    return " " digits(value) " (" digits(lowest) " to " digits(highest) ") |"
}

function target_cells(row) {
    if (target[row] == "-")
        return " | |"
    targets++
    held += holds(row)
    return (target[row] ~ /^</ ? " at most " : " at least ") substr(target[row], 3) " | " \
           (holds(row) ? "yes" : "**no**") " |"
}

function print_heading(title, columns,    rule) {
    rule = columns
    gsub(/[^|]+/, "---", rule)
    printf "\n## %s\n\n| %s |\n|%s|\n", title, columns, rule
}

function print_table(    row, count) {
    for (row = 1; row <= rows; row++) {
        if (part[row] != "table")
            continue
        if (!count++)
            print_heading("Against UCX, libfabric and the bare machine", "Transport | Test | Size |" \
                          " Weft | UCX | libfabric | Bare | Weft over UCX | Target | Holds")
        print "| " transport[row] " | " test[row] " | " bytes(size[row]) " |" \
              figure_cell(row, "weft") figure_cell(row, "ucx") figure_cell(row, "libfabric") \
              figure_cell(row, "bare") ratio_cell(row) target_cells(row)
    }
}

function print_against_lone(wanted, title, columns,    row, count, has_targets) {
    has_targets = wanted == "scenarios"
    for (row = 1; row <= rows; row++) {
        if (part[row] != wanted)
            continue
        if (!count++)
            print_heading(title, "Transport | " columns " | Ratio" \
                          (has_targets ? " | Target | Holds" : ""))
        print "| " transport[row] " | " test[row] " | " bytes(size[row]) " |" \
              figure_cell(row, "weft") figure_cell(row, "lone") ratio_cell(row) \
              (has_targets ? target_cells(row) : "")
    }
}

function print_steps(    row, count, to) {
    for (row = 1; row <= rows; row++) {
        if (!starts_sweep(row))
            continue
        if (!count++)
            print_heading("The worst step between neighbouring sizes",
                          "Transport | Test | From | Weft | To | Weft | Step")
        to = worst_step(row)
        print "| " transport[row] " | " test[row] " | " bytes(size[to - 1]) " |" \
              figure_cell(to - 1, "weft") " " bytes(size[to]) " |" figure_cell(to, "weft") " " \
              digits(step(to)) " |"
    }
}

function print_markdown(    i) {
    for (i = 1; i <= abouts; i++)
        printf "%s: %s%s", about_name[i], about[about_name[i]], i < abouts ? "; " : ".\n"
    print "A ratio is the median of the rounds' ratios, with their range in brackets."
    print_table()
    print_against_lone("scenarios", "Beyond a lone ping-pong", "Scenario | Size | Weft | Lone")
    print_against_lone("drop-ins", "The drop-ins", "API | Size | Drop-in | Native")
    print_steps()
    if (targets)
        printf "\n%d of %d targets hold.\n", held, targets
}

# ---- JSON ----

function text_member(name, value) {
    gsub(/["\\]/, "", value)
    return "\"" name "\": \"" value "\""
}

# Follows another member, unless it has no value.
function member(name, value) {
    return value == "" ? "" : ", \"" name "\": " value
}

function row_json(row,    text, sides, count, i) {
    text = text_member("part", part[row]) ", " text_member("transport", transport[row]) ", " \
           text_member("test", test[row]) member("size", size[row]) ", " \
           text_member("unit", unit(row))
    count = split("weft ucx libfabric bare lone", sides, " ")
    for (i = 1; i <= count; i++)
        text = text member(sides[i], figure(row, sides[i]))
    text = text member("ratio", ratio(row)) member("step", step(row))
    if (target[row] != "-")
        text = text ", " text_member("target", target[row]) \
               member("holds", holds(row) ? "true" : "false")
    return "{" text "}"
}

function print_json(    i) {
    print "{"
    for (i = 1; i <= abouts; i++)
        print "  " text_member(tolower(about_name[i]), about[about_name[i]]) ","
    print "  \"rows\": ["
    for (i = 1; i <= rows; i++)
        print "    " row_json(i) (i < rows ? "," : "")
    print "  ]\n}"
}

# ---- For gnuplot ----

function curve_point(row, side,    value) {
    value = figure(row, side)
    return " " (value == "" ? "?" : value)
}

function print_curves(    row) {
    for (row = 1; row <= rows; row++) {
        if (part[row] == "sizes" && format == "curves " transport[row] " " test[row])
            print size[row] curve_point(row, "weft") curve_point(row, "ucx") \
                  curve_point(row, "libfabric") curve_point(row, "bare")
    }
}
