/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of operations, and the checks on their buffers. */
#include "core/op.h"

#include <stdlib.h>

#include "base/copy.h"
#include "base/error.h"
#include "core/context.h"
#include "core/region.h"

int op_cache_refill(struct op_cache *cache)
{
    /* Aligned, a receive touches two lines. */
    struct op *op = aligned_alloc(CACHE_LINE, round_up(sizeof *op, CACHE_LINE));
    if (!op)
        return fail_with(WEFT_E_NO_MEMORY);
    *op = (struct op){ .buffers = &op->single };
    op_cache_give(cache, &op->notice.node, op, 1);
    return 0;
}

void op_cache_destroy(struct op_cache *cache)
{
    while (cache->spare)
        free(op_cache_take(cache));
}

void op_free_slowly(struct op *op)
{
    if (op->buffers != &op->single)
        free(op->buffers);
    free(op);
}

static int check_buffer(const struct context *context, const weft_buffer *buffer)
{
    if (!buffer->data && buffer->length)
        return FAIL(WEFT_E_NULL, "a buffer of %zu bytes is null", buffer->length);
    if (!buffer->region)
        return 0;
    const struct region *region = handle_object(buffer->region, HANDLE_REGION, context->lock);
    if (!region)
        return handle_error(buffer->region, HANDLE_REGION);
    if (buffer->length && !extent_holds(&region->extent, (uintptr_t)buffer->data, buffer->length))
        return FAIL(WEFT_E_RANGE,
                    "the buffer of %zu bytes at %p lies outside its region of %zu bytes at %p",
                    buffer->length, buffer->data, (size_t)region->extent.length,
                    (void *)region->data);
    return 0;
}

int op_measure_buffers(const struct context *context, const weft_op *wanted, size_t *length)
{
    *length = 0;
    if (wanted->count > WEFT_MAX_BUFFERS)
        return FAIL(WEFT_E_INVALID, "%u buffers are too many; an operation takes up to %d",
                    wanted->count, WEFT_MAX_BUFFERS);
    if (wanted->count && !wanted->buffers)
        return FAIL_NULL("buffers");
    for (uint32_t i = 0; i < wanted->count; i++) {
        const weft_buffer *buffer = &wanted->buffers[i];
        int status = check_buffer(context, buffer);
        if (status < 0)
            return status;
        if (buffer->length > MAX_OP_LENGTH - *length)
            return FAIL(WEFT_E_INVALID, "a buffer's length of %zu bytes is larger than any memory",
                        buffer->length);
        *length += buffer->length;
    }
    return 0;
}

static int copy_payload(struct op *op, const weft_op *wanted, size_t length)
{
    weft_buffer *copy = malloc(sizeof *copy + length);
    if (!copy)
        return fail_with(WEFT_E_NO_MEMORY);
    *copy = (weft_buffer){ .data = copy + 1, .length = length };
    struct cursor from = cursor_at_start(wanted->buffers);
    cursor_gather(&from, copy->data, length);
    op->buffers = copy;
    op->count = 1;
    return 0;
}

int op_copy_buffers(struct op *op, const weft_op *wanted, size_t length)
{
    op->count = 0;
    op->names_regions = false;
    if (!length)
        return 0;
    if (wanted->flags & WEFT_COPY)
        return copy_payload(op, wanted, length);

    weft_buffer *copy = malloc(wanted->count * sizeof *copy);
    if (!copy)
        return fail_with(WEFT_E_NO_MEMORY);
    for (uint32_t i = 0; i < wanted->count; i++) {
        copy[i] = wanted->buffers[i];
        op->names_regions |= copy[i].region != NULL;
    }
    op->buffers = copy;
    op->count = wanted->count;
    return 0;
}

bool op_regions_open(const struct op *op)
{
    for (uint32_t i = 0; i < op->count; i++)
        if (op->buffers[i].region && !region_is_open(op->buffers[i].region))
            return false;
    return true;
}

void op_reset_receive(struct op *op)
{
    weft_event *event = &op->notice.event;
    *event = (weft_event){ .type = WEFT_RECV, .id = event->id, .data = event->data };
    for (uint32_t i = 0; i < op->count; i++)
        event->length += op->buffers[i].length;
}
