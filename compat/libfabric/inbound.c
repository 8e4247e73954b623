/* SPDX-License-Identifier: BSD-3-Clause */
/* The place function of an endpoint's pool: checks a message's length, and dispatches on its kind.
 */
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
    [KIND_EAGER] = { sizeof(struct header), place_eager },
    [KIND_OFFER] = { sizeof(struct control), place_message },
    [KIND_WRITTEN] = { sizeof(struct control), place_written },
    [KIND_ATOMIC] = { sizeof(struct control), place_atomic },
    [KIND_PULL] = { sizeof(struct control), place_pull },
    [KIND_PAYLOAD] = { sizeof(struct header), place_payload },
    [KIND_RESULT] = { sizeof(struct control), place_result },
    [KIND_THROTTLE] = { sizeof(struct header), place_throttle },
};

int inbound_place(weft_placement *placement, void *user)
{
    const struct endpoint *endpoint = user;
    const struct lane *lane = placement->user;
    const struct header *header = placement->head;

    if (UNLIKELY(placement->head_length < sizeof *header))
        return WEFT_E_PROTOCOL;
    if (LIKELY(header->kind == KIND_EAGER && !endpoint->is_closing))
        return place_eager(lane->peer, placement);
    if (header->kind >= sizeof kinds / sizeof *kinds ||
        placement->head_length < kinds[header->kind].least_length)
        return WEFT_E_PROTOCOL;
    if (endpoint->is_closing)
        return place_nowhere(placement, NULL);
    return kinds[header->kind].place(lane->peer, placement);
}
