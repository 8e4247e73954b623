# SPDX-License-Identifier: BSD-3-Clause
# Turns the plain comments of weft.h into Doxygen's, so that the header needs no markup.

/SPDX|clang-format/d

# The opening comment describes the file.
2s|^/\*|/** @file|

# A section is a group, and so a page: "Receive pools" becomes weft-receive-pools(3).
# Each section but the first also closes the group before it.
\|^/\* ---- (.*) ---- \*/$| {
    s||\1|
    h
    s/\W+/-/g
    G
    s|(.*)\n(.*)|/** @} */\n/** @defgroup weft-\L\1\E \2\n * @{ */|
    0,/./ s/^[^\n]*\n//
    b
}
$a /** @} */

# The table of statuses becomes the enum that it defines, with each text as a comment.
/^enum weft_status \{/,/^\};/d
s/^#define WEFT_STATUSES.*/enum weft_status {/
s|^ +X\((\w+), *(\S+), "(.*)"\) \\$|\1 = \2, /* \3 */|
s|^ +X\((\w+), *(\S+), "(.*)"\)$|\1 = \2 /* \3 */\n};|

s|^( *)/\* |\1/** |
s|^( *)/\*$|\1/**|
s|(\S +)/\* |\1/**< |
s|^ \* Errors:| *\n&|
