/* SPDX-License-Identifier: BSD-3-Clause */
/* What decides how an operation of this side ends. */
#pragma once

#include "link/channel.h"

static ALWAYS_INLINE bool ends_on_departure(unsigned type, unsigned flags)
{
    return type == WEFT_SEND && !(flags & WEFT_DELIVERED);
}

/* Wire version 1 lacks FRAME_MAY_FAIL, so there any failure ends the connection. */
static ALWAYS_INLINE bool may_fail(const struct channel *channel, unsigned type, unsigned flags)
{
    return type != WEFT_SEND && flags & WEFT_MAY_FAIL &&
           channel->link->version != WIRE_OLDEST_VERSION;
}

static ALWAYS_INLINE bool awaits_reply(const struct channel *channel, unsigned type, unsigned flags)
{
    return op_has_reply(type) || may_fail(channel, type, flags);
}

static inline bool record_awaits_reply(const struct channel *channel, const struct op *record)
{
    return awaits_reply(channel, record->completion.event.type, record->completion.event.flags);
}
