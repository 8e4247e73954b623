/* SPDX-License-Identifier: BSD-3-Clause */
/* Checking a peer's access to a region, at the target. */
#pragma once

#include "core/conn.h"
#include "core/region.h"
#include "link/wire.h"

/* Logs which key, range or right made the access fail with `status`. `region` may be null. */
void access_log_refusal(const struct conn *conn, const struct region *region,
                        const struct frame *frame, int status);

/* Returns the operation's status. `region` is the one that has the frame's key, or null. */
static ALWAYS_INLINE int access_check(const struct conn *conn, const struct region *region,
                                      const struct frame *frame)
{
    unsigned type = frame->type;
    int status = !region ? WEFT_E_NO_REGION
                         : extent_check(&region->extent, conn->domain, type,
                                        frame->flags & FRAME_DURABLE ? WEFT_DURABLE : 0,
                                        frame->address, frame->value);
    if (LIKELY(status == 0) && type != WEFT_FLUSH) {
        if (UNLIKELY(conn->withheld_rights & right_for(type)))
            status = WEFT_E_RIGHTS;
        else if (type >= WEFT_ATOMIC_WRITE && region_offset(region) % sizeof(uint64_t))
            status = WEFT_E_ALIGNMENT; /* the word is aligned only as the peer names it */
    }
    if (UNLIKELY(status < 0))
        access_log_refusal(conn, region, frame, status);
    return status;
}
