/* SPDX-License-Identifier: BSD-3-Clause */
/* Weft's own API, as the benchmark programs use it. WEFT_TRANSPORT chooses the transport. */
#ifndef WEFT_BENCH_NATIVE_H
#define WEFT_BENCH_NATIVE_H

#include "pair.h"

#include <weft.h>

/* Ends the program if a call failed. */
static inline int must(int result)
{
    if (result < 0)
        errx(1, "%s", weft_last_error());
    return result;
}

/* Ends the program if the event reports a failure. */
static inline void must_succeed(const weft_event *event)
{
    if (event->status != WEFT_OK)
        errx(1, "%s", weft_strerror(event->status));
}

/* Opens a context, and connects the two sides of the latest fork_peer() over loopback. */
weft_conn *connect_native(bool is_client, weft_queue **queue);

#endif
