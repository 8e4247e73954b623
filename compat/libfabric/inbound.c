/* SPDX-License-Identifier: BSD-3-Clause */
/* The place function of an endpoint's pool: checks a message, and dispatches on its kind. */
#include "endpoint.h"

static int place_throttle(struct peer *peer, weft_placement *placement)
{
    peer->throttles_us = ((const struct header *)placement->head)->data != 0;
    return place_nowhere(placement, NULL);
}

static const struct {
    size_t least_length;
    int (*place)(struct peer *peer, weft_placement *placement);
} kinds[] = {
    [KIND_EAGER] = { sizeof(struct header), place_message },
    [KIND_OFFER] = { sizeof(struct control), place_message },
    [KIND_WRITTEN] = { sizeof(struct control), place_written },
    [KIND_ATOMIC] = { sizeof(struct control), place_atomic },
    [KIND_PULL] = { sizeof(struct control), place_pull },
    [KIND_PAYLOAD] = { sizeof(struct header), place_payload },
    [KIND_RESULT] = { sizeof(struct control), place_result },
    [KIND_THROTTLE] = { sizeof(struct header), place_throttle },
};

static NOINLINE int place_by_kind(struct lane *lane, weft_placement *placement)
{
    const struct header *header = placement->head;

    if (placement->head_length < sizeof *header || header->kind >= sizeof kinds / sizeof *kinds ||
        placement->head_length < kinds[header->kind].least_length)
        return WEFT_E_PROTOCOL;
    int result = lane->peer->endpoint->is_closing
                     ? place_nowhere(placement, NULL)
                     : kinds[header->kind].place(lane->peer, placement);
    lane->events_due += result >= 0;
    return result;
}

FLATTEN int inbound_place(weft_placement *placement, UNUSED void *user)
{
    struct lane *lane = placement->user;
    const struct header *header = placement->head;

    /* While events are due, the message would overtake their completions and atomics. */
    if (LIKELY(placement->length >= sizeof *header && placement->length <= WEFT_HEAD_SIZE &&
               header->kind == KIND_EAGER && !lane->events_due &&
               match_short_message(lane->peer, placement)))
        return WEFT_CONSUMED;
    return place_by_kind(lane, placement);
}
