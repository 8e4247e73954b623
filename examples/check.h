/* SPDX-License-Identifier: BSD-3-Clause */
/* Error handling for programs that can simply stop. */
#ifndef CHECK_H
#define CHECK_H

#include <err.h>
#include <weft.h>

/* Ends the program if a Weft call has failed. */
static inline void check(int result)
{
    if (result < 0)
        errx(1, "%s", weft_last_error());
}

/* The same for a post. If the connection has just ended, its final event will say why. */
static inline void check_post(int result)
{
    if (result != WEFT_E_CLOSED)
        check(result);
}

#endif
