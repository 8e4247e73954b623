# SPDX-License-Identifier: BSD-3-Clause
# Reads the samples of bench/run, and reduces them to figures for report.awk. A sample is a line of
# part, transport, test, size, target, round, side and value; a row is a number from 1 to `rows`.
# Functions return "" where there is no figure.

$1 == "about" {
    about[about_name[++abouts] = $2] = $3
    next
}

{
    key = $1 FS $2 FS $3 FS $4
    if (!(key in row_of)) {
        row_of[key] = ++rows
        part[rows] = $1; transport[rows] = $2; test[rows] = $3; size[rows] = $4; target[rows] = $5
    }
    keep_best(row_of[key], $6 + 0, $7, $8 + 0)
}

function unit(row) {
    return test[row] ~ /-rate$/ ? "M/s" : test[row] ~ /-bw$/ ? "GB/s" : "us"
}

function keep_best(row, round, side, value,    at) {
    at = row SUBSEP round SUBSEP side
    if (!(at in best) || (unit(row) == "us" ? value < best[at] : value > best[at]))
        best[at] = value
    if (round > rounds)
        rounds = round
}

# Sorts the list, so that its ends are the extremes.
function median(list, count,    i, j, value) {
    for (i = 2; i <= count; i++) {
        value = list[i]
        for (j = i; j > 1 && list[j - 1] > value; j--)
            list[j] = list[j - 1]
        list[j] = value
    }
    return count ? (list[int((count + 1) / 2)] + list[int(count / 2) + 1]) / 2 : ""
}

function figure(row, side,    list, count, round) {
    for (round = 1; round <= rounds; round++) {
        if ((row, round, side) in best)
            list[++count] = best[row, round, side]
    }
    return median(list, count)
}

# The median of the rounds' ratios of one row's side to another's. Sets `lowest` and `highest`.
function quotient(row, side, other_row, other_side,    list, count, round, middle) {
    for (round = 1; round <= rounds; round++) {
        if ((row, round, side) in best && (other_row, round, other_side) in best)
            list[++count] = best[row, round, side] / best[other_row, round, other_side]
    }
    middle = median(list, count)
    lowest = list[1]
    highest = list[count]
    return middle
}

function reference(row) {
    return part[row] == "table" || part[row] == "sizes" ? "ucx" : "lone"
}

function ratio(row) {
    return quotient(row, "weft", row, reference(row))
}

# 1 or 0 for a row that has a target. One that could not be measured does not hold.
function holds(row,    value, bound) {
    if (target[row] == "-")
        return ""
    value = ratio(row)
    bound = substr(target[row], 3) + 0
    return value != "" && (target[row] ~ /^</ ? value <= bound : value >= bound)
}

# ---- Sweeps, whose rows are in order of size ----

function continues_sweep(row) {
    return part[row] == "sizes" && part[row - 1] == "sizes" &&
           transport[row] == transport[row - 1] && test[row] == test[row - 1]
}

function starts_sweep(row) {
    return !continues_sweep(row) && continues_sweep(row + 1)
}

# From the size before, the time of a message may stay, or grow as the size does; and so may the
# bandwidth. The step is the factor by which the figure lies outside that range, so 1 is smooth.
function step(row,    growth, change) {
    if (!continues_sweep(row) || (change = quotient(row, "weft", row - 1, "weft")) == "")
        return ""
    growth = size[row] / size[row - 1]
    return change < 1 ? 1 / change : change > growth ? change / growth : 1
}

# The row that the worst step of a sweep leads to.
function worst_step(first,    row, worst) {
    for (worst = row = first + 1; continues_sweep(row); row++) {
        if (step(row) > step(worst))
            worst = row
    }
    return worst
}
