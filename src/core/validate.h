/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checking an operation that the program posts, and turning it into a work request.
 *
 * `fast` is a compile-time constant. If it is set, any failure is just GIVE_UP, with no text: the
 * caller then repeats the post on the slow path, which gives the real error.
 */
#pragma once

#include <inttypes.h>

#include "base/error.h"
#include "core/region.h"

enum {
    ORDER_FLAGS = WEFT_SILENT | WEFT_FENCE,
    ACCESS_FLAGS = ORDER_FLAGS | WEFT_MAY_FAIL,
    PAYLOAD_FLAGS = ORDER_FLAGS | WEFT_COPY | WEFT_IMMEDIATE | WEFT_SOLICITED,
    EXCLUSIVE_FLAGS = WEFT_MAY_FAIL | WEFT_IMMEDIATE,
    ANY_LENGTH = -1,
};

/* What each type of operation allows. A new operation starts with a row here. */
static const struct rule {
    const char *name;
    uint32_t flags;
    int length; /* the required total of the buffers, or ANY_LENGTH */
    bool atomic;
} rules[] = {
    [WEFT_SEND] = { "send", PAYLOAD_FLAGS | WEFT_DELIVERED, ANY_LENGTH, false },
    [WEFT_RECV] = { "receive", 0, ANY_LENGTH, false },
    [WEFT_WRITE] = { "write", PAYLOAD_FLAGS | WEFT_MAY_FAIL, ANY_LENGTH, false },
    [WEFT_READ] = { "read", ACCESS_FLAGS, ANY_LENGTH, false },
    [WEFT_ATOMIC_WRITE] = { "atomic write", ACCESS_FLAGS, 0, true },
    [WEFT_FETCH_ADD] = { "fetch-add", ACCESS_FLAGS, sizeof(uint64_t), true },
    [WEFT_COMPARE_SWAP] = { "compare-swap", ACCESS_FLAGS, sizeof(uint64_t), true },
    [WEFT_FLUSH] = { "flush", ACCESS_FLAGS | WEFT_DURABLE | WEFT_TARGET_PERSISTENT, 0, false },
};

/* FAIL() on the slow path, and GIVE_UP on the fast one. */
#define REFUSE(fast, ...) ((fast) ? GIVE_UP : FAIL(__VA_ARGS__))
enum { GIVE_UP = WEFT_E_AGAIN };

static ALWAYS_INLINE int check_region(const struct context *context, weft_buffer buffer, bool fast)
{
    const struct region *region = handle_object(buffer.region, HANDLE_REGION, context->lock);
    if (UNLIKELY(!region))
        return fast ? GIVE_UP : handle_error(buffer.region, HANDLE_REGION);
    if (UNLIKELY(!region_holds(region, buffer)) && (fast || buffer.length))
        return REFUSE(fast, WEFT_E_RANGE,
                      "the buffer of %zu bytes at %p lies outside its region of %zu bytes at %p",
                      buffer.length, buffer.data, (size_t)region->extent.length,
                      (void *)region->data);
    return 0;
}

static ALWAYS_INLINE int add_buffer(const struct context *context, struct work_request *wr,
                                    weft_buffer buffer, bool fast)
{
    if (UNLIKELY(!buffer.data) && buffer.length && !wr->may_drop)
        return REFUSE(fast, WEFT_E_NULL, "a buffer of %zu bytes is null", buffer.length);
    if (buffer.region) {
        int status = check_region(context, buffer, fast);
        if (UNLIKELY(status < 0))
            return status;
        wr->names_regions = true;
    }
    size_t limit = fast && wr->type != WEFT_RECV ? wr->limit : MAX_OP_LENGTH;
    if (UNLIKELY(buffer.length > limit - wr->length))
        return REFUSE(fast, WEFT_E_INVALID,
                      "a buffer's length of %zu bytes is larger than any memory", buffer.length);
    wr->length += buffer.length;
    return 0;
}

/* Checks a work request, and sets its `length` and `names_regions`. */
static ALWAYS_INLINE int check_work_request(const struct context *context, struct work_request *wr,
                                            bool fast)
{
    const struct rule *rule = &rules[wr->type];
    if (UNLIKELY(wr->flags & ~rule->flags))
        return REFUSE(fast, WEFT_E_INVALID, "the flags 0x%x do not apply to a %s",
                      wr->flags & ~rule->flags, rule->name);
    if (UNLIKELY((wr->flags & rule->flags & EXCLUSIVE_FLAGS) == EXCLUSIVE_FLAGS))
        return REFUSE(fast, WEFT_E_INVALID,
                      "a write with an immediate cannot have WEFT_MAY_FAIL; send a message once "
                      "the write has succeeded");
    /* Not `wr->type`: GCC would test it and the flags in one load, and so keep `wr` in memory. */
    if (UNLIKELY(rule == &rules[WEFT_WRITE] &&
                 (wr->flags & (WEFT_SOLICITED | WEFT_IMMEDIATE)) == WEFT_SOLICITED))
        return REFUSE(fast, WEFT_E_INVALID,
                      "a write without an immediate gives the peer no event, so it cannot have "
                      "WEFT_SOLICITED");
    int status = add_buffer(context, wr, wr->first, fast);
    for (uint32_t i = 1; UNLIKELY(i < wr->count) && status == 0; i++)
        status = add_buffer(context, wr, wr->rest[i - 1], fast);
    if (UNLIKELY(status < 0))
        return status;
    if (UNLIKELY(rule->length != ANY_LENGTH && wr->length != (size_t)rule->length))
        return REFUSE(fast, WEFT_E_INVALID, "a %s takes %d bytes of buffers, not %zu", rule->name,
                      rule->length, wr->length);
    if (UNLIKELY(rule->atomic && wr->remote.address % sizeof(uint64_t)))
        return REFUSE(fast, WEFT_E_ALIGNMENT,
                      "a %s needs an 8-byte aligned address, not 0x%" PRIx64, rule->name,
                      wr->remote.address);
    return 0;
}

/*
 * Fills in a work request from `op`. `type` is `op->type`, as a constant where the caller knows it.
 */
static ALWAYS_INLINE int read_op(struct work_request *wr, const weft_op *op, uint32_t type,
                                 bool fast)
{
    /* Field by field: for an initialiser, GCC clears the struct with a slow string instruction. */
    wr->type = type;
    wr->flags = op->flags;
    wr->id = op->id;
    wr->first = (weft_buffer){ 0 };
    wr->count = op->count;
    wr->rest = NULL;
    wr->length = wr->limit = 0;
    wr->immediate = type == WEFT_RECV ? 0 : op->immediate;
    wr->remote = op->remote;
    wr->operand = op->operand;
    wr->compare = op->compare;
    wr->names_regions = wr->may_drop = false;
    if (UNLIKELY(type < WEFT_SEND || type >= COUNT_OF(rules)))
        return REFUSE(fast, WEFT_E_INVALID, "%u is not a type of operation", type);
    if (LIKELY(op->count >= 1 && op->count <= WEFT_MAX_BUFFERS && op->buffers)) {
        wr->first = op->buffers[0];
        wr->rest = op->buffers + 1;
        return 0;
    }
    if (op->count > WEFT_MAX_BUFFERS)
        return REFUSE(fast, WEFT_E_INVALID, "%u buffers are too many; an operation takes up to %d",
                      op->count, WEFT_MAX_BUFFERS);
    if (op->count)
        return fast ? GIVE_UP : FAIL_NULL("buffers");
    return 0;
}

/* Checks a receive for a pool, and makes its record. With `may_drop`, a buffer may be null. */
int validate_pool_receive(struct context *context, const weft_op *op, bool may_drop,
                          struct op **receive);
