#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Prints each enumerator's value, each type's size, and each member's offset and size.

    readelf --debug-dump=info OBJECT | layouts.py NAMES

NAMES is a regular expression that selects types and enumerators. The names of the members' types
are left out, unlike in pahole's output: two headers may spell the same layout differently.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

RECORDS = ("structure_type", "union_type")


@dataclass
class Entry:
    """A DWARF debugging information entry."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list[Entry] = field(default_factory=list)
    type: Entry | None = None

    def number(self, attribute: str, default: int = 0) -> int:
        return int(self.attributes.get(attribute, str(default)), 0)


def read_entries(lines: Iterable[str]) -> Iterable[Entry]:
    by_offset = {}
    ancestors: list[Entry] = []
    for line in lines:
        if match := re.match(r" *<(\d+)><(\w+)>: .*\(DW_TAG_(\w+)\)", line):
            by_offset[f"<0x{match[2]}>"] = entry = Entry(match[3])
            del ancestors[int(match[1]) :]
            if ancestors:
                ancestors[-1].children.append(entry)
            ancestors.append(entry)
        elif match := re.match(r" *<\w+> +DW_AT_(\w+)", line):
            ancestors[-1].attributes[match[1]] = line.split()[-1]
    for entry in by_offset.values():
        entry.type = by_offset.get(entry.attributes.get("type", ""))
    return by_offset.values()


def size_of(entry: Entry) -> int:
    if "byte_size" in entry.attributes or entry.type is None:
        return entry.number("byte_size")
    size = size_of(entry.type)
    if entry.tag == "array_type":
        for dimension in entry.children:
            size *= dimension.number("upper_bound", -1) + 1
    return size


def print_members(path: str, entry: Entry, base: int) -> None:
    """Prints the members of a struct or union that starts at offset `base`, and theirs in turn."""
    while entry.tag not in (*RECORDS, "pointer_type") and entry.type:
        entry = entry.type
    for member in entry.children if entry.tag in RECORDS else []:
        name = path
        offset = base + member.number("data_member_location")
        if "name" in member.attributes:
            name += "." + member.attributes["name"]
            if width := member.number("bit_size"):
                bit = base * 8 + member.number("data_bit_offset")
                print("member", name, "at bit", bit, "width", width)
            else:
                print("member", name, "at", offset, "size", size_of(member))
        print_members(name, member, offset)


def main() -> None:
    for entry in read_entries(sys.stdin):
        name = entry.attributes.get("name")
        if name is None or not re.search(sys.argv[1], name):
            continue
        if entry.tag == "enumerator":
            print("enumerator", name, entry.attributes["const_value"])
        elif entry.tag in (*RECORDS, "typedef", "enumeration_type") and size_of(entry) > 0:
            print(entry.tag, name, "size", size_of(entry))
            print_members(name, entry, 0)


if __name__ == "__main__":
    main()
