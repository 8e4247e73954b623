# SPDX-License-Identifier: BSD-3-Clause
# Condenses `ctest --verbose`: a line for each program, the output of those that fail, each skipped
# case, and the totals. cmake/Testing.cmake says how a program reports its cases.

function count(test, outcome, name) {
    cases[test, outcome]++
    running[test] = 0
    if (outcome == "skipped")
        skips[test] = skips[test] "    skipped: " name "\n"
}

# A program's own verdict counts as a case unless its cases already tell the same story.
function finish(test, line,    verdict, reported, outcome) {
    verdict = line ~ / Passed +[0-9.]+ sec/ ? "passed" : line ~ /\*\*\*Skipped/ ? "skipped" : "failed"
    reported = cases[test, "passed"] + cases[test, "failed"] + cases[test, "skipped"]
    if (verdict == "failed" ? !cases[test, "failed"] : !reported)
        cases[test, verdict]++
    print line
    printf "%s", (cases[test, "failed"] || verdict == "skipped" ? output[test] : skips[test])
    fflush()
    for (outcome in total)
        total[outcome] += cases[test, outcome]
}

BEGIN {
    total["passed"] = total["failed"] = total["skipped"] = 0
}

# A line of output, after the number of its test.
/^[0-9]+: / {
    test = $1 + 0
    line = substr($0, index($0, " ") + 1)
    output[test] = output[test] "    " line "\n"
    # cmocka names failed and skipped cases again at the end, but not after a RUN line.
    if (line ~ /^\[ RUN      \]/)
        running[test] = 1
    else if (running[test] && line ~ /\[       OK \]/)
        count(test, "passed")
    else if (running[test] && line ~ /\[  SKIPPED \]/)
        count(test, "skipped", substr(line, 14) why[test])
    else if (running[test] && line ~ /\[  (FAILED |ERROR  ) \] [^-]/)
        count(test, "failed")
    else if (line ~ /^ok( .*)? # SKIP/)
        count(test, "skipped", substr(line, 4))
    else if (line ~ /^ok( |$)/)
        count(test, "passed")
    else if (line ~ /^not ok( |$)/)
        count(test, "failed")
    why[test] = line ~ /^skipped: / ? " (" substr(line, 10) ")" : ""
    next
}

/^ *[0-9]+\/[0-9]+ Test +#[0-9]+: / {
    finish(substr($0, index($0, "#") + 1) + 0, $0)
}

/^(Total Test time|No tests were found|CMake Error)/ {
    print
}

END {
    printf "%d passed, %d failed, %d skipped\n", total["passed"], total["failed"], total["skipped"]
    exit total["failed"] > 0 || total["passed"] + total["skipped"] == 0
}
