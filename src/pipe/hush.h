/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How long to keep off the ring before the first look for an answer. The peer claims its slot while
 * it works on the answer, and a look meanwhile takes the line away, which then has to cross twice
 * more. So the wait grows while looks come too early, and shrinks while they do not.
 */
#pragma once

#include "base/compiler.h"

enum {
    HUSH_UNIT = 16,            /* a hush of this much is one cpu_relax() */
    HUSH_GROWTH = 4,           /* against a shrinking of 1, so that most looks succeed */
    HUSH_MAX = 16 * HUSH_UNIT, /* a third of a microsecond, or so */
    HUSH_OFF = -16 * HUSH_MAX, /* a slower peer is not worth waiting for, until this has worn off */
};

static inline void hush_wait(int hush)
{
    for (; hush >= HUSH_UNIT; hush -= HUSH_UNIT)
        cpu_relax();
}

static inline int hush_after(int hush, bool answered)
{
    if (answered)
        return hush - (hush > 0);
    return hush < HUSH_MAX ? hush + HUSH_GROWTH : HUSH_OFF;
}
