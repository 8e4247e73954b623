/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocating and freeing the records of operations. */
#include "core/op.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/context.h"

NOINLINE int op_cache_refill(struct op_cache *cache)
{
    /* With this alignment, a receive touches only two cache lines of its record. */
    struct op *op = aligned_alloc(CACHE_LINE, round_up(sizeof *op, CACHE_LINE));
    if (!op)
        return fail_with(WEFT_E_NO_MEMORY);
    *op = (struct op){ .buffers = op->inline_buffers };
    op_cache_give(cache, &op->completion.node, &op->completion.node, 1);
    return 0;
}

void op_cache_destroy(struct op_cache *cache)
{
    while (cache->spare)
        free(op_cache_take(cache));
}

NOINLINE void op_free_slow(struct op_cache *cache, struct op *op)
{
    size_t bytes = sizeof *op;
    if (op->spilled) {
        bytes += malloc_usable_size(op->buffers);
        free(op->buffers);
    }
    free(op);
    context_note_freed(CONTAINER_OF(cache, struct context, ops), bytes);
}

/* Makes `size` bytes of room at `buffers`. */
static int reserve_buffer_space(struct op *op, size_t size)
{
    if (size <= sizeof op->inline_buffers)
        return 0;
    weft_buffer *block = malloc(size);
    if (!block)
        return fail_with(WEFT_E_NO_MEMORY);
    op->buffers = block;
    op->spilled = true;
    return 0;
}

static int copy_payload(struct op *op, struct cursor from)
{
    size_t length = op->completion.event.length;
    if (reserve_buffer_space(op, sizeof *op->buffers + length) < 0)
        return WEFT_E_NO_MEMORY;
    op->buffers[0] = (weft_buffer){ .data = op->buffers + 1, .length = length };
    op->count = 1;
    op->names_regions = false;
    cursor_gather(&from, op->buffers->data, length);
    return 0;
}

NOINLINE int op_copy_buffers(struct op *op, const weft_buffer *rest)
{
    weft_buffer first = op->inline_buffers[0];
    if (op->completion.event.flags & WEFT_COPY)
        return copy_payload(op, (struct cursor){ first.data, first.length, rest });
    if (reserve_buffer_space(op, op->count * sizeof first) < 0)
        return WEFT_E_NO_MEMORY;
    op->buffers[0] = first;
    for (uint32_t i = 1; i < op->count; i++)
        op->buffers[i] = rest[i - 1];
    return 0;
}

void op_reset_receive(struct op *op)
{
    weft_event *event = &op->completion.event;
    *event = (weft_event){ .type = WEFT_RECV, .id = event->id, .data = event->data };
    for (uint32_t i = 0; i < op->count; i++)
        event->length += op->buffers[i].length;
}
