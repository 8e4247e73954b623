/* SPDX-License-Identifier: BSD-3-Clause */
/* Listing, advancing and flattening the tcp pipe's output queue. */
#include "pipe/tcp/gather.h"

#include <string.h>

size_t gather_list(struct gather *gather, struct iovec parts[GATHER_MAX_PARTS])
{
    size_t count = 0, at = gather->start;
    for (size_t i = gather->first; i < gather->last; i++) {
        const struct gather_loan *loan = &gather->loans[i];
        parts[count++] = (struct iovec){ gather->bytes + at, loan->at - at };
        parts[count++] = (struct iovec){ (void *)loan->data, loan->length };
        at = loan->at;
    }
    parts[count++] = (struct iovec){ gather->bytes + at, gather->end - at };
    return count;
}

void gather_advance(struct gather *gather, size_t length)
{
    if (length == gather_length(gather)) {
        gather->start = gather->end = gather->first = gather->last = gather->lent = 0;
        return;
    }
    for (; gather->first < gather->last; gather->first++) {
        struct gather_loan *loan = &gather->loans[gather->first];
        if (length <= loan->at - gather->start)
            break;
        length -= loan->at - gather->start;
        gather->start = loan->at;
        size_t part = min_size(length, loan->length);
        gather->lent -= part;
        length -= part;
        loan->data += part;
        loan->length -= part;
        if (loan->length)
            break;
    }
    gather->start += length;
}

/*
 * Copies the borrowed payloads into the buffer. It goes from last to first, since each segment
 * moves up by the total length of the payloads before it.
 */
void gather_reclaim(struct gather *gather)
{
    size_t segment_end = gather->end;
    gather->end += gather->lent;
    while (gather->last > gather->first) {
        const struct gather_loan *loan = &gather->loans[--gather->last];
        uint8_t *segment = gather->bytes + loan->at;
        memmove(segment + gather->lent, segment, segment_end - loan->at);
        gather->lent -= loan->length;
        memcpy(segment + gather->lent, loan->data, loan->length);
        segment_end = loan->at;
    }
    gather->first = gather->last = 0;
}
