#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Checks that the files of a folder call each other only in the order that its header lists.

    check_order.py BUILD HEADER...

The calls are read from the objects in BUILD. A call in an inline function counts for the file that
it is inlined into. Names after "Upcalls:" in the header are exempt.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path


def objects_by_source(build: Path) -> dict[Path, Path]:
    """The objects that have been built."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        built = Path(entry["directory"], words[words.index("-o") + 1])
        if built.exists():
            objects[Path(entry["file"]).resolve()] = built
    return objects


def symbols(objects: list[Path], which: str) -> dict[Path, set[str]]:
    command = ["nm", "--extern-only", "--portability", "--print-file-name", which, *objects]
    found: dict[Path, set[str]] = {built: set() for built in objects}
    for line in subprocess.check_output(list(map(str, command)), text=True).splitlines():
        built, _, symbol = line.rpartition(": ")
        found[Path(built)].add(symbol.split()[0])
    return found


def faults(header: Path, objects: dict[Path, Path]) -> list[str]:
    text = header.read_text()
    order = [header.parent / name for name in re.findall(r"^ \*   (\w+\.c) ", text, re.MULTILINE)]
    exempt = set(re.findall(r"\w+", "".join(re.findall(r"Upcalls:(.*)", text))))
    differing = set(order) ^ set(header.parent.glob("*.c"))
    found = [f"{header}: its list and its folder differ in {file.name}" for file in differing]
    built = {file: objects[file] for file in order if file in objects}
    if not built:  # an optional module that this build left out
        return found
    used = symbols(list(built.values()), "--undefined-only")
    defined = symbols(list(built.values()), "--defined-only")
    later: dict[str, Path] = {}
    for file in reversed(built):
        for name in used[built[file]] & (later.keys() - exempt):
            found.append(f"{file} uses {name} of {later[name].name}, which is listed after it")
        later.update(dict.fromkeys(defined[built[file]], file))
    return found


def main(build: str, *headers: str) -> int:
    objects = objects_by_source(Path(build))
    found = [fault for header in headers for fault in faults(Path(header).resolve(), objects)]
    for fault in sorted(found):
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
