#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Prints the skipped and failed cases in a JUnit report of CTest, and the totals.

    count_cases.py REPORT

CTest reports on whole programs. Their cases are the TAP lines in their output, which cmocka and the
shell tests both print. Exits with 1 if a case failed, or if there is none.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

# cmocka's line for a skipped case has no reason, so the harness prints the reason just before it.
TAP_LINE = re.compile(r"^(?:skipped: (.*)\n)*(ok|not ok)(?: \d+)?(?: -)?( .*)?$", re.MULTILINE)


def cases_of(program: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Yields the outcome and the description of each case."""
    output = program.findtext("system-out", "")
    outcomes = set()
    for reason, verdict, text in TAP_LINE.findall(output):
        # cmocka 1.1.5 marks a skipped case "not ok".
        outcome = "skipped" if " # SKIP" in text else "passed" if verdict == "ok" else "failed"
        outcomes.add(outcome)
        yield outcome, text.strip().removeprefix("# SKIP ") + (f" ({reason})" if reason else "")

    # The program counts as a case itself if it reported none, or failed outside its cases.
    if program.find("skipped[@message='SKIP_RETURN_CODE=77']") is not None:
        if not outcomes:
            yield "skipped", output.strip().removeprefix("skipped: ")
    elif program.get("status") != "run":
        if "failed" not in outcomes:
            yield "failed", "the program itself"
    elif not outcomes:
        yield "passed", ""
    elif "failed" in outcomes:
        print(output)  # the program exited with 0, so CTest has not shown its output


def main() -> int:
    totals: Counter[str] = Counter()
    for program in ElementTree.parse(sys.argv[1]).iter("testcase"):
        for outcome, description in cases_of(program):
            totals[outcome] += 1
            if outcome != "passed":
                print(f"{outcome}: {program.get('name')}: {description}")
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 1 if totals["failed"] or not totals else 0


if __name__ == "__main__":
    sys.exit(main())
