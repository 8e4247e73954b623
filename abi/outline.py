#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Turns weft.h, on standard input, into a C file whose debug information is the whole interface.

The file has an empty definition of each function, a variable for each struct and enum, and an
enumerator for each numeric macro.
"""

import re
import sys

header = sys.stdin.read()
print("#include <weft.h>")
for prototype in re.findall(r"^(WEFT_API [^;]*);", header, re.MULTILINE):
    print(prototype, "{ __builtin_trap(); }")
for kind, name in re.findall(r"^(?:typedef )?(struct|enum) (weft_\w+) \{", header, re.MULTILINE):
    print(f"{kind} {name} *outline_{name};")
macros = re.findall(r"^#define (WEFT_\w+) +\(?-?\d", header, re.MULTILINE)
print("enum macros {", *(f"MACRO_{name} = {name}," for name in macros), "} *outline_macros;")
