# SPDX-License-Identifier: BSD-3-Clause
# Reads the samples of bench/run, and reduces them to figures for report.awk. A sample is a line of
# part, transport, test, size, target, round, side and value. One that was taken in turns goes on with
# the distance between the cores before and after its round, which is compared with `near`. The value
# is "skipped" if the system does not allow the row.
#
# A row is a number from 1 to `rows`. `cores` is "near", "far", or "" for rounds with no distance.
# Functions return "" where there is no figure.

BEGIN {
    LEAST_ROUNDS = 3 # on near or far cores, for a ratio
}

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
    if ($8 == "skipped") {
        skipped[row_of[key]] = 1
        next
    }
    if (!((key, $6) in round_of))
        round_of[key, $6] = add_round(row_of[key], $9, $10)
    keep_best(row_of[key], round_of[key, $6], $7, $8 + 0)
}

function classify(us) {
    return us == "" ? "" : us + 0 <= near + 0 ? "near" : "far"
}

function add_round(row, before, after,    cores) {
    cores = classify(before) == classify(after) ? classify(before) : "moving"
    cores_of[row, ++rounds[row]] = cores
    rounds_on[cores]++
    distances[cores] += (before + after) / 2
    return rounds[row]
}

function distance(cores) {
    return distances[cores] / rounds_on[cores]
}

function unit(row) {
    if (test[row] ~ /-switches$/)
        return "switches"
    return test[row] ~ /-rate$/ ? "M/s" : test[row] ~ /-bw$/ ? "GB/s" : "us"
}

# The two ends of "BYTES" or "BYTES-BYTES".
function first_size(text) {
    sub(/-.*/, "", text)
    return text + 0
}

function last_size(text) {
    sub(/.*-/, "", text)
    return text + 0
}

function keep_best(row, round, side, value,    at) {
    at = row SUBSEP round SUBSEP side
    if (!(at in best) || (unit(row) ~ /\/s$/ ? value > best[at] : value < best[at]))
        best[at] = value
}

# Sorts the list.
function median(list, count,    i, j, value) {
    for (i = 2; i <= count; i++) {
        value = list[i]
        for (j = i; j > 1 && list[j - 1] > value; j--)
            list[j] = list[j - 1]
        list[j] = value
    }
    return count ? (list[int((count + 1) / 2)] + list[int(count / 2) + 1]) / 2 : ""
}

function has(row, round, cores, side) {
    return cores_of[row, round] == cores && (row, round, side) in best
}

function figure(row, cores, side,    list, count, round) {
    for (round = 1; round <= rounds[row]; round++) {
        if (has(row, round, cores, side))
            list[++count] = best[row, round, side]
    }
    return median(list, count)
}

# The side that Weft's figure is divided by.
function reference(row) {
    if (part[row] == "perftest")
        return test[row] == "send-lat" ? "libfabric" : "ucx"
    if (part[row] == "services")
        return "sockets"
    if (part[row] == "networks")
        return "plain"
    return part[row] == "table" ? "ucx" : part[row] == "steps" ? "before" : "lone"
}

# The median of the rounds' ratios. Sets their number, `counted`, and quartiles, `low` and `high`.
function ratio(row, cores,    list, round, middle) {
    counted = 0
    for (round = 1; round <= rounds[row]; round++) {
        if (has(row, round, cores, "weft") && has(row, round, cores, reference(row)))
            list[++counted] = best[row, round, "weft"] / best[row, round, reference(row)]
    }
    middle = median(list, counted)
    low = list[1 + int(counted / 4)]
    high = list[counted - int(counted / 4)]
    return cores && counted < LEAST_ROUNDS ? "" : middle
}

function is_within(row, value,    bound) {
    bound = substr(target[row], 3) + 0
    return target[row] ~ /^</ ? value <= bound : value >= bound
}

# What the row's target bounds.
function judged_value(row, cores) {
    if (target[row] ~ /us$/)
        return figure(row, cores, "weft")
    return part[row] == "steps" ? step(row, cores) : ratio(row, cores)
}

# Whether the row was measured, and met its target on every kind of cores that it was measured on.
function holds(row,    kinds, count, i, value, measured) {
    count = split(",near,far", kinds, ",")
    for (i = 1; i <= count; i++) {
        value = judged_value(row, kinds[i])
        if (value != "" && !is_within(row, value))
            return 0
        measured += value != ""
    }
    return measured > 0
}

# ---- Steps: each row is a pair of sizes ----

# From the size before, the time of a message may stay, or grow as the size does. The step is the
# factor by which it lies outside that range, so 1 is smooth.
function step(row, cores,    growth, change) {
    if (part[row] != "steps" || (change = ratio(row, cores)) == "")
        return ""
    growth = last_size(size[row]) / first_size(size[row])
    return change < 1 ? 1 / change : change > growth ? change / growth : 1
}

function in_same_sweep(row, other) {
    return part[row] == part[other] && transport[row] == transport[other] && test[row] == test[other]
}

# The row of a sweep's worst step, or 0. Sets `pairs`, and `judged` to those of them that have a step.
function worst_step(first, cores,    row, value, worst, worst_value) {
    pairs = judged = 0
    for (row = first; in_same_sweep(row, first); row++) {
        pairs++
        if ((value = step(row, cores)) == "")
            continue
        if (!judged++ || value > worst_value) {
            worst = row
            worst_value = value
        }
    }
    return worst + 0
}
