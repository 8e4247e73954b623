#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Prints an ABI without the fields that were appended to size-prefixed structs since the record.

    trim.py RECORD ABI

abidiff has a suppression for appended fields, but it also hides other changes to the same struct.
"""

import sys
from xml.etree import ElementTree

SIZE_FIELD = "data-member[@layout-offset-in-bits='0']/var-decl[@name='size']"

record, abi = (ElementTree.parse(path).getroot() for path in sys.argv[1:])
recorded_bits = {
    struct.attrib["name"]: int(struct.attrib["size-in-bits"])
    for struct in record.iter("class-decl")
    if struct.find(SIZE_FIELD) is not None
}
for struct in abi.iter("class-decl"):
    bits = recorded_bits.get(struct.attrib["name"])
    if bits is None or int(struct.get("size-in-bits", 0)) <= bits:
        continue
    struct.set("size-in-bits", str(bits))
    for member in struct.findall("data-member"):
        if int(member.attrib["layout-offset-in-bits"]) >= bits:
            struct.remove(member)
print(ElementTree.tostring(abi, encoding="unicode"))
