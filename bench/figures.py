# SPDX-License-Identifier: BSD-3-Clause
"""Reads the samples of bench/run, and reduces them to medians, ratios and verdicts.

A sample is a line of tab-separated fields: part, transport, test, size, target, round, side and
value. A side is one of the things compared, such as "weft" or "ucx". The value is "skipped" if the
system does not allow the row. Programs that use turns.h add two fields: the time that a cache line
took between the two cores, before and after the round. A line "about NAME VALUE" describes the
machine or a version.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

# Where a round's two cores were. A virtual machine's cores can move during a round.
Cores = Literal["unknown", "near", "far", "moving"]

LEAST_ROUNDS = 3  # for a ratio on near or far cores

# For each part, the side that Weft's figure is divided by.
BASELINES = {
    "table": "ucx",
    "steps": "before",
    "drop-ins": "lone",
    "services": "sockets",
    "perftest": "ucx",
    "scenarios": "lone",
    "networks": "plain",
    "python": "peer",
    "mpi": "own",
    "verbs": "native",
}


@dataclass
class Round:
    cores: Cores
    distance_us: float
    best: dict[str, float] = field(default_factory=dict)  # the best value of each side


@dataclass
class Ratio:
    """Weft's value over the baseline's: the median and quartiles of the rounds' ratios."""

    median: float
    low: float
    high: float
    rounds: int


@dataclass
class Row:
    """One row of rows.txt, at one size. Methods return None for what was not measured."""

    part: str
    transport: str
    test: str
    sizes: list[int]  # one size, or the two ends of a range
    target: str  # such as "<=0.9", ">=50" or "<=300us"; "-" for none
    skipped: bool = False
    rounds: dict[str, Round] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        units = {"switches": "switches", "rate": "M/s", "bw": "GB/s"}
        return units.get(self.test.rpartition("-")[2], "us")

    @property
    def baseline(self) -> str:
        if (self.part, self.test) == ("perftest", "send-lat"):
            return "libfabric"
        return BASELINES[self.part]

    def add_value(self, round_name: str, side: str, value: float) -> None:
        best = self.rounds[round_name].best
        better = max if self.unit.endswith("/s") else min
        best[side] = better(value, best.get(side, value))

    def values_on(self, cores: Cores) -> list[dict[str, float]]:
        return [each.best for each in self.rounds.values() if each.cores == cores]

    def figure(self, cores: Cores, side: str) -> float | None:
        values = [best[side] for best in self.values_on(cores) if side in best]
        return median(values) if values else None

    def ratio(self, cores: Cores) -> Ratio | None:
        ratios = sorted(
            best["weft"] / best[self.baseline]
            for best in self.values_on(cores)
            if "weft" in best and best.get(self.baseline)
        )
        if len(ratios) < (1 if cores == "unknown" else LEAST_ROUNDS):
            return None
        quarter = len(ratios) // 4
        return Ratio(median(ratios), ratios[quarter], ratios[-1 - quarter], len(ratios))

    def step(self, cores: Cores) -> float | None:
        """How abruptly the time of a message changes between the row's two sizes; 1 is smooth.

        The time may stay the same, or grow as much as the size does. The step is the factor by
        which the time lies outside that range.
        """
        ratio = self.ratio(cores)
        if self.part != "steps" or ratio is None:
            return None
        growth = self.sizes[-1] / self.sizes[0]
        return max(1, 1 / ratio.median, ratio.median / growth)

    def judged_value(self, cores: Cores) -> float | None:
        """The value that the target bounds."""
        if self.target.endswith("us"):
            return self.figure(cores, "weft")
        if self.part == "steps":
            return self.step(cores)
        ratio = self.ratio(cores)
        return ratio.median if ratio else None

    def meets_target(self, value: float) -> bool:
        if self.target == "-":
            return True
        bound = float(self.target[2:].removesuffix("us"))
        return value <= bound if self.target.startswith("<") else value >= bound

    def holds(self) -> bool:
        """Whether the row was measured, and met its target on all the cores it was measured on."""
        kinds: list[Cores] = ["unknown", "near", "far"]
        values = [value for cores in kinds if (value := self.judged_value(cores)) is not None]
        return bool(values) and all(map(self.meets_target, values))


@dataclass
class Results:
    about: dict[str, str]
    rows: list[Row]

    def distances_us(self, cores: Cores) -> list[float]:
        """The distance between the cores, for each round of each row that ran on such cores."""
        rounds = (each for row in self.rows for each in row.rounds.values())
        return [each.distance_us for each in rounds if each.cores == cores]


def classify_round(distances_us: list[float], near_us: float) -> Round:
    if not distances_us:
        return Round("unknown", 0)
    near = [us <= near_us for us in distances_us]
    cores: Cores = "near" if all(near) else "moving" if any(near) else "far"
    return Round(cores, sum(distances_us) / len(distances_us))


def read_samples(lines: Iterable[str], near_us: float) -> Results:
    about = {}
    rows: dict[tuple[str, ...], Row] = {}
    for line in lines:
        fields = line.rstrip("\n").split("\t")
        if fields[0] == "about":
            about[fields[1]] = fields[2]
            continue
        part, transport, test, size, target, round_name, side, value, *distances = fields
        sizes = [int(end) for end in size.split("-")]
        row = rows.setdefault(tuple(fields[:4]), Row(part, transport, test, sizes, target))
        if value == "skipped":
            row.skipped = True
            continue
        distances_us = [float(us) for us in distances if us]
        row.rounds.setdefault(round_name, classify_round(distances_us, near_us))
        row.add_value(round_name, side, float(value))
    return Results(about, list(rows.values()))
