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
    if (count ~ /-/)
        return (first_size(count) < 1024 ? first_size(count) : bytes(first_size(count))) " to " \
               bytes(last_size(count))
    return count % 2 ^ 20 == 0 ? count / 2 ^ 20 " MiB" : count % 1024 ? count " B" : count / 1024 " KiB"
}

function name_cells(row) {
    return "| " transport[row] " | " test[row] " | " bytes(size[row]) " |"
}

function figure_cell(row, cores, side,    value) {
    value = figure(row, cores, side)
    return " " (value == "" ? "" : digits(value) " " unit(row) " ") "|"
}

function ratio_cell(row, cores,    value) {
    value = ratio(row, cores)
    if (value == "")
        return " not measured |"
    return " " digits(value) " (" digits(low) " to " digits(high) (cores ? "; " counted : "") ") |"
}

function pair_cells(row, cores) {
    if (ratio(row, cores) == "")
        return " | | not measured |"
    return figure_cell(row, cores, "weft") figure_cell(row, cores, reference(row)) \
           ratio_cell(row, cores)
}

function target_cells(row, verdict,    bound) {
    if (target[row] == "-")
        return " | |"
    bound = (target[row] ~ /^</ ? " at most " : " at least ") substr(target[row], 3)
    sub(/us$/, " us", bound)
    if (row in skipped)
        return bound " | skipped |"
    targets++
    held += verdict
    return bound " | " (verdict ? "yes" : "**no**") " |"
}

function print_heading(title, columns,    rule) {
    rule = columns
    gsub(/[^|]+/, "---", rule)
    printf "\n## %s\n\n| %s |\n|%s|\n", title, columns, rule
}

function middle_cells(row) {
    if (part[row] == "scenarios" || part[row] == "services" || part[row] == "networks")
        return pair_cells(row, "")
    if (part[row] != "perftest")
        return pair_cells(row, "near") pair_cells(row, "far")
    return figure_cell(row, "", "weft") figure_cell(row, "", "ucx") figure_cell(row, "", "libfabric") \
           figure_cell(row, "", "bare") ratio_cell(row, "")
}

function print_part(wanted, title, columns,    row, count) {
    for (row = 1; row <= rows; row++) {
        if (part[row] != wanted)
            continue
        if (!count++)
            print_heading(title, (wanted == "networks" ? "Path | " : "Transport | ") columns \
                          " | Target | Holds")
        print name_cells(row) middle_cells(row) target_cells(row, holds(row))
    }
}

function print_worst_step(first, cores,    row) {
    if (!(row = worst_step(first, cores)))
        return
    print "| " transport[row] " | " test[row] " | " cores " | " judged " of " pairs " | " \
          bytes(first_size(size[row])) " |" figure_cell(row, cores, "before") " " \
          bytes(last_size(size[row])) " |" figure_cell(row, cores, "weft") " " \
          digits(step(row, cores)) " |" target_cells(row, is_within(row, step(row, cores)))
}

function print_steps(    row, count) {
    for (row = 1; row <= rows; row++) {
        if (part[row] != "steps" || in_same_sweep(row, row - 1))
            continue
        if (!count++)
            print_heading("The worst step between neighbouring sizes", "Transport | Test | Cores |" \
                          " Steps measured | From | Weft | To | Weft | Step | Target | Holds")
        print_worst_step(row, "near")
        print_worst_step(row, "far")
    }
}

function print_distance(cores) {
    if (rounds_on[cores])
        printf "In %d rounds the cores were %s: a cache line crossed in %s us.\n", rounds_on[cores],
               cores, digits(distance(cores))
}

function print_markdown(    i) {
    for (i = 1; i <= abouts; i++)
        printf "%s: %s%s", about_name[i], about[about_name[i]], i < abouts ? "; " : ".\n"
    print_distance("near")
    print_distance("far")
    if (rounds_on["moving"])
        printf "%d rounds are left out, because the cores moved.\n", rounds_on["moving"]
    print "A ratio is the median of the rounds' ratios. In brackets are their quartiles and, for near" \
          " and far cores, their number."
    print_part("table", "Against UCX",
               "Test | Size | Near: Weft | UCX | Ratio | Far: Weft | UCX | Ratio")
    print_steps()
    print_part("drop-ins", "The drop-ins",
               "API | Size | Near: drop-in | Native | Ratio | Far: drop-in | Native | Ratio")
    print_part("services", "A service, against sockets", "Test | Size | Weft | Sockets | Ratio")
    print_part("perftest", "Each library's own benchmark",
               "Test | Size | Weft | UCX | libfabric | Bare | Ratio")
    print_part("scenarios", "Beyond a lone ping-pong", "Scenario | Size | Weft | Lone | Ratio")
    print_part("networks", "Networks, against plain sockets", "Test | Size | Weft | Plain | Ratio")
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

function figure_members(row, cores,    text, sides, count, i) {
    count = split("weft ucx libfabric bare lone before sockets plain", sides, " ")
    for (i = 1; i <= count; i++)
        text = text member(sides[i], figure(row, cores, sides[i]))
    return text member("ratio", ratio(row, cores)) member("step", step(row, cores))
}

function cores_member(row, cores) {
    if (ratio(row, cores) == "")
        return ""
    return member(cores, "{\"rounds\": " counted figure_members(row, cores) "}")
}

function row_json(row,    text) {
    text = text_member("part", part[row]) ", " text_member("transport", transport[row]) ", " \
           text_member("test", test[row]) \
           (size[row] ~ /-/ ? member("from", first_size(size[row])) : "") \
           member("size", last_size(size[row])) ", " text_member("unit", unit(row)) \
           figure_members(row, "") cores_member(row, "near") cores_member(row, "far")
    if (row in skipped)
        text = text member("skipped", "true")
    else if (target[row] != "-")
        text = text ", " text_member("target", target[row]) \
               member("holds", holds(row) ? "true" : "false")
    return "{" text "}"
}

function print_json(    i) {
    print "{"
    for (i = 1; i <= abouts; i++)
        print "  " text_member(tolower(about_name[i]), about[about_name[i]]) ","
    if (rounds_on["near"])
        print "  \"near_us\": " distance("near") ","
    if (rounds_on["far"])
        print "  \"far_us\": " distance("far") ","
    print "  \"rows\": ["
    for (i = 1; i <= rows; i++)
        print "    " row_json(i) (i < rows ? "," : "")
    print "  ]\n}"
}

# ---- For gnuplot ----

function curve_points(row, cores) {
    if (ratio(row, cores) == "")
        return " NaN NaN"
    return " " figure(row, cores, "weft") " " figure(row, cores, "ucx")
}

function print_curves(    row) {
    for (row = 1; row <= rows; row++) {
        if (part[row] == "table" && size[row] !~ /-/ && format == "curves " transport[row] " " test[row])
            print size[row] curve_points(row, "near") curve_points(row, "far")
    }
}
