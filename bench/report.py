#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Prints the samples of bench/run as a Markdown report, as JSON, or as the curves of a chart."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from statistics import mean

from figures import Cores, Results, Row, read_samples

NEAR_AND_FAR: list[Cores] = ["near", "far"]

# ---- Markdown ----

# For each part, in the order of the report: its title, and its columns before "Target | Holds".
TABLES = {
    "table": (
        "Messages, against UCX, libfabric and sockets",
        "Transport | Test | Size | Near: Weft | UCX | libfabric | Sockets | Over UCX"
        " | Far: Weft | UCX | libfabric | Sockets | Over UCX",
    ),
    "steps": (
        "The worst step between neighbouring sizes",
        "Transport | Test | Cores | Steps measured | From | Weft | To | Weft | Step",
    ),
    "drop-ins": (
        "The drop-ins",
        "Transport | API | Size | Near: drop-in | Native | Ratio | Far: drop-in | Native | Ratio",
    ),
    "services": (
        "A service, against sockets",
        "Transport | Test | Size | Weft | Sockets | Ratio",
    ),
    "perftest": (
        "Each library's own benchmark",
        "Transport | Test | Size | Weft | UCX | libfabric | Bare | Ratio",
    ),
    "scenarios": (
        "Beyond a lone ping-pong",
        "Transport | Scenario | Size | Weft | Lone | Ratio",
    ),
    "networks": (
        "Networks, against plain sockets",
        "Path | Test | Size | Weft | Plain | Ratio",
    ),
    "python": (
        "Python, against the best of its peers",
        "Transport | Test | Size | Weft | Peer | Ratio",
    ),
    "verbs": (
        "perftest on the verbs drop-in, against weft bench",
        "Transport | Test | Size | perftest | Native | Ratio",
    ),
    "mpi": (
        "Open MPI on the provider, against its own transports",
        "Transport | Test | Size | Weft | Own | UCX | libfabric | Ratio",
    ),
}
# The parts that show more sides than Weft and its baseline.
SIDES = {
    "table": ("weft", "ucx", "libfabric", "sockets"),
    "perftest": ("weft", "ucx", "libfabric", "bare"),
    "mpi": ("weft", "own", "pml_ucx", "stock_ofi"),
}
HOLDS, MISSED = "yes", "**no**"


def sides_of(row: Row) -> tuple[str, ...]:
    return SIDES.get(row.part, ("weft", row.baseline))


def three_digits(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = next((count for count in range(8) if value * 10**count >= 99.95), 8)
    return f"{value:.{decimals}f}"


def size_text(size: int) -> str:
    if size % 2**20 == 0:
        return f"{size // 2**20} MiB"
    return f"{size} B" if size % 1024 else f"{size // 1024} KiB"


def size_cell(row: Row) -> str:
    first, last = row.sizes[0], row.sizes[-1]
    if len(row.sizes) == 1:
        return size_text(first)
    return f"{first if first < 1024 else size_text(first)} to {size_text(last)}"


def figure_cell(row: Row, cores: Cores, side: str) -> str:
    value = row.figure(cores, side)
    return "" if value is None else f"{three_digits(value)} {row.unit}"


def ratio_cell(row: Row, cores: Cores) -> str:
    ratio = row.ratio(cores)
    if ratio is None:
        return "not measured"
    quartiles = f"{three_digits(ratio.low)} to {three_digits(ratio.high)}"
    rounds = "" if cores == "unknown" else f"; {ratio.rounds}"
    return f"{three_digits(ratio.median)} ({quartiles}{rounds})"


def comparison_cells(row: Row, cores: Cores) -> list[str]:
    measured = row.ratio(cores) is not None
    figures = [figure_cell(row, cores, side) if measured else "" for side in sides_of(row)]
    return [*figures, ratio_cell(row, cores)]


def target_cells(row: Row, holds: bool) -> list[str]:
    if row.target == "-":
        return ["", ""]
    bound = row.target.replace("<=", "at most ").replace(">=", "at least ").replace("us", " us")
    return [bound, "skipped" if row.skipped else HOLDS if holds else MISSED]


def row_cells(row: Row) -> list[str]:
    if row.part in ("table", "drop-ins"):
        figures = comparison_cells(row, "near") + comparison_cells(row, "far")
    else:
        figures = comparison_cells(row, "unknown")
    return [row.transport, row.test, size_cell(row), *figures, *target_cells(row, row.holds())]


def worst_step_cells(rows: list[Row]) -> Iterator[list[str]]:
    """A line for each sweep through the sizes, on near cores and on far cores."""
    for (transport, test), group in groupby(rows, lambda row: (row.transport, row.test)):
        sweep = list(group)
        for cores in NEAR_AND_FAR:
            steps = [(step, row) for row in sweep if (step := row.step(cores)) is not None]
            if not steps:
                continue
            worst, row = max(steps, key=lambda pair: pair[0])
            yield [
                *(transport, test, cores, f"{len(steps)} of {len(sweep)}"),
                *(size_text(row.sizes[0]), figure_cell(row, cores, "before")),
                *(size_text(row.sizes[-1]), figure_cell(row, cores, "weft")),
                three_digits(worst),
                *target_cells(row, row.meets_target(worst)),
            ]


def print_preamble(results: Results) -> None:
    if results.about:
        print("; ".join(f"{name}: {value}" for name, value in results.about.items()) + ".")
    for cores in NEAR_AND_FAR:
        if distances := results.distances_us(cores):
            print(
                f"In {len(distances)} rounds the cores were {cores}:"
                f" a cache line crossed in {three_digits(mean(distances))} us."
            )
    if moving := results.distances_us("moving"):
        print(f"{len(moving)} rounds are left out, because the cores moved.")
    print(
        "A ratio is the median of the rounds' ratios."
        " In brackets are their quartiles and, for near and far cores, their number."
    )


def print_table(title: str, columns: str, lines: list[list[str]]) -> None:
    print(f"\n## {title}\n\n| {columns} |")
    print("|" + "---|" * len(columns.split("|")))
    for cells in lines:
        print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells))


def print_markdown(results: Results) -> None:
    print_preamble(results)
    verdicts = []
    for part, (title, columns) in TABLES.items():
        if rows := [row for row in results.rows if row.part == part]:
            lines = list(worst_step_cells(rows) if part == "steps" else map(row_cells, rows))
            print_table(title, f"{columns} | Target | Holds", lines)
            verdicts += [cells[-1] for cells in lines if cells[-1] in (HOLDS, MISSED)]
    if verdicts:
        print(f"\n{verdicts.count(HOLDS)} of {len(verdicts)} targets hold.")


# ---- JSON ----


def rounded(value: float) -> float:
    """Six significant digits. A whole number becomes an int, which prints without ".0"."""
    if value != int(value):
        value = float(f"{value:.6g}")
    return int(value) if value == int(value) else value


def figure_members(row: Row, cores: Cores) -> dict[str, float]:
    members = {side: row.figure(cores, side) for side in sides_of(row)}
    if ratio := row.ratio(cores):
        members.update(ratio=ratio.median, step=row.step(cores))
    return {name: rounded(value) for name, value in members.items() if value is not None}


def row_members(row: Row) -> dict[str, object]:
    members: dict[str, object] = {"part": row.part, "transport": row.transport, "test": row.test}
    if len(row.sizes) > 1:
        members["from"] = row.sizes[0]
    members.update(size=row.sizes[-1], unit=row.unit)
    members.update(figure_members(row, "unknown"))
    for cores in NEAR_AND_FAR:
        if ratio := row.ratio(cores):
            members[cores] = dict(rounds=ratio.rounds, **figure_members(row, cores))
    if row.skipped:
        members.update(skipped=True)
    elif row.target != "-":
        members.update(target=row.target, holds=row.holds())
    return members


def print_json(results: Results) -> None:
    """Each row takes one line, so that grep and diff work on the file."""
    head: dict[str, object] = {name.lower(): value for name, value in results.about.items()}
    for cores in NEAR_AND_FAR:
        if distances := results.distances_us(cores):
            head[f"{cores}_us"] = rounded(mean(distances))
    print("{")
    for name, value in head.items():
        print(f"  {json.dumps(name)}: {json.dumps(value)},")
    print('  "rows": [')
    print(",\n".join(f"    {json.dumps(row_members(row))}" for row in results.rows))
    print("  ]\n}")


# ---- Curves, for chart.gp ----


def print_curves(results: Results, transport: str, test: str) -> None:
    """Names the commoner kind of cores in a heading, and gives each size's times on them."""
    wanted = ("table", transport, test, 1)
    rows = [r for r in results.rows if (r.part, r.transport, r.test, len(r.sizes)) == wanted]
    cores = max(NEAR_AND_FAR, key=lambda kind: sum(len(row.values_on(kind)) for row in rows))
    print(cores, *SIDES["table"])
    for row in rows:
        if row.ratio(cores):
            figures = figure_members(row, cores)
            print(row.sizes[0], *(figures.get(side, "NaN") for side in sides_of(row)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--near", type=float, required=True, metavar="US", help="NEAR of bench/run")
    parser.add_argument("samples", type=Path, help="a samples.tsv")
    formats = parser.add_subparsers(dest="format", required=True)
    formats.add_parser("markdown")
    formats.add_parser("json")
    curves = formats.add_parser("curves")
    curves.add_argument("transport")
    curves.add_argument("test")
    args = parser.parse_args()

    results = read_samples(args.samples.read_text().splitlines(), args.near)
    if args.format == "markdown":
        print_markdown(results)
    elif args.format == "json":
        print_json(results)
    else:
        print_curves(results, args.transport, args.test)


if __name__ == "__main__":
    main()
