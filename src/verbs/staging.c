/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Staging: making an operation's buffers accessible to the adapter. Buffers inside regions of the
 * connection's domain are used in place. Other buffers are copied through a bounce buffer or, if
 * they are too long for that, registered for the one operation.
 */
#include "verbs/staging.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/copy.h"
#include "base/error.h"

/* Bounds on a part of a split operation, if the part goes through a bounce buffer. */
enum { MIN_PART = 4 * KIB, MAX_PART = 256 * KIB };

#define RETRY_PERIOD SECOND

static bool is_inbound(const struct op *op)
{
    return op->completion.event.type == WEFT_RECV || op_brings_bytes_back(op);
}

/* ---- In place ---- */

/*
 * Returns the registration that covers `buffer`, or null if the buffer cannot be used in place. An
 * operation can hold only one local key, which `*local_key` carries from call to call.
 */
static struct ibv_mr *find_mr(struct domain *domain, const weft_buffer *buffer, bool target,
                              struct staging **local_key)
{
    struct registration *registration = NULL;
    if (buffer->region) {
        const struct region *region =
            handle_object(buffer->region, HANDLE_REGION, domain->adapter->context->lock);
        registration = region ? region->adapter : NULL;
    } else {
        struct span *span = span_index_find(&domain->regions, buffer->data, buffer->length);
        registration = span ? CONTAINER_OF(span, struct registration, span) : NULL;
    }
    if (!registration || registration->domain != domain || (target && !registration->writable))
        return NULL;
    if (buffer->region)
        return registration->mr;
    if (!*local_key)
        *local_key = memory_local_key(registration);
    return *local_key && *local_key == registration->local_key ? (*local_key)->mr : NULL;
}

/*
 * Fills `sges` for the operation's first `length` bytes, and returns the number of SGEs. Returns 0
 * unless all of those bytes can be used in place.
 */
static int describe_in_place(struct domain *domain, const struct op *op, size_t length,
                             struct staging **staging, struct ibv_sge *sges)
{
    struct staging *local_key = NULL;
    uint32_t count = 0;
    for (const weft_buffer *buffer = op->buffers; length; buffer++) {
        size_t part = min_size(length, buffer->length);
        if (!part)
            continue; /* an adapter reads an SGE of length 0 as 2 GiB */
        struct ibv_mr *mr = find_mr(domain, buffer, is_inbound(op), &local_key);
        if (!mr || count == domain->adapter->max_sges)
            return 0;
        sges[count++] = (struct ibv_sge){ (uintptr_t)buffer->data, (uint32_t)part, mr->lkey };
        length -= part;
    }
    if (local_key)
        local_key->refs++;
    *staging = local_key;
    return (int)count;
}

/* ---- Through a bounce buffer or a temporary registration ---- */

/*
 * Registers a single buffer in place, or else a heap copy. A buffer that names a region needs the
 * copy, since closing the region must stop all access to it. So does a buffer that the kernel will
 * not pin, such as a writable mapping of a file.
 */
static int pin_for_operation(struct domain *domain, const struct op *op, size_t length,
                             struct budget *budget, struct staging **staging)
{
    bool in_place = op->count == 1 && !op->names_regions;
    struct ibv_mr *mr = in_place ? memory_pin(domain, op->buffers->data, length,
                                              is_inbound(op) ? IBV_ACCESS_LOCAL_WRITE : 0)
                                 : NULL;
    void *copy = NULL;
    if (!mr && !(in_place && device_lacks_locked_memory(errno))) {
        copy = malloc(length);
        if (!copy)
            return fail_with(WEFT_E_NO_MEMORY);
        mr = memory_pin(domain, copy, length, IBV_ACCESS_LOCAL_WRITE);
    }
    if (!mr) {
        int status = device_error(errno, "register a buffer");
        free(copy);
        return status;
    }
    *staging = staging_new(mr, copy, budget);
    return *staging ? 0 : fail_with(WEFT_E_NO_MEMORY);
}

/*
 * Whether an operation that could not get locked memory should wait for some, rather than fail.
 * Waiting helps only while sends hold memory, since receives may hold theirs for ever. A receive
 * waits for at most RETRY_PERIOD, to avoid a deadlock: the sends may be waiting for the peer, and
 * the peer for this receive. A long read or write does not wait, because it can be split.
 */
static bool is_worth_waiting(const struct adapter *adapter, const struct op *op, size_t length,
                             struct memory_waiter *waiter)
{
    const weft_event *event = &op->completion.event;
    if (!adapter->budgets[FOR_SENDS].used || length > adapter->lock_limit)
        return false;
    if (event->type != WEFT_RECV)
        return event->type == WEFT_SEND || event->flags & WEFT_IMMEDIATE || length <= MAX_PART;
    if (!waiter->gives_up_at)
        waiter->gives_up_at = clock_after(RETRY_PERIOD);
    return clock_now() < waiter->gives_up_at;
}

/*
 * The budget keeps one busy connection from taking all locked memory. A queue with nothing in
 * flight (`waiter` is set) may exceed the budget by one operation, so that its progress never
 * depends on another connection's peer.
 */
static int acquire_staging(struct domain *domain, const struct op *op, size_t length,
                           struct memory_waiter *waiter, struct staging **staging)
{
    struct adapter *adapter = domain->adapter;
    bool bounces = length <= MAX_BOUNCE;
    struct budget *budget =
        &adapter->budgets[op->completion.event.type == WEFT_RECV ? FOR_RECEIVES : FOR_SENDS];
    if (!waiter && !budget_allows(budget, bounces ? bounce_size(length) : length))
        return WEFT_E_AGAIN;
    int status = bounces ? bounce_take(domain, length, budget, staging)
                         : pin_for_operation(domain, op, length, budget, staging);
    if (!waiter)
        return status == 0 ? 0 : WEFT_E_AGAIN;
    if (status == 0)
        waiter->gives_up_at = 0;
    if (status != WEFT_E_LIMIT || !is_worth_waiting(adapter, op, length, waiter))
        return status;
    stage_retry_later(adapter, waiter);
    return WEFT_E_AGAIN;
}

static int describe_staged(struct domain *domain, const struct op *op, size_t length,
                           struct memory_waiter *waiter, struct staging **staging,
                           struct ibv_sge *sge)
{
    int status = acquire_staging(domain, op, length, waiter, staging);
    if (!*staging)
        return status;
    uint8_t *copy = (*staging)->copy;
    *sge = (struct ibv_sge){ (uintptr_t)(copy ? copy : op->buffers->data), (uint32_t)length,
                             (*staging)->mr->lkey };
    return 1;
}

int stage_op(struct domain *domain, const struct op *op, struct memory_waiter *waiter,
             struct staging **staging, struct ibv_sge *sges)
{
    const weft_event *event = &op->completion.event;
    size_t length = min_size(event->length, domain->adapter->max_message);
    *staging = NULL;
    if (event->type == WEFT_FLUSH) /* a flush reads one byte, which is discarded */
        return describe_staged(domain, op, 1, waiter, staging, sges);
    if (length < event->length && event->type != WEFT_RECV)
        return FAIL(WEFT_E_UNSUPPORTED,
                    "this RDMA adapter moves at most %zu bytes in one operation, and none moves 2 "
                    "GiB; split it, or take verbs out of WEFT_TRANSPORT",
                    length);
    bool is_borrowed = event->flags & WEFT_COPY; /* the caller may reuse the buffers at once */
    int count = is_borrowed ? 0 : describe_in_place(domain, op, length, staging, sges);
    if (count || !length)
        return count;
    count = describe_staged(domain, op, length, waiter, staging, sges);
    if (*staging && (*staging)->copy && !is_inbound(op)) {
        struct cursor from = cursor_at_start(op->buffers);
        cursor_gather(&from, (*staging)->copy, length);
    }
    return count;
}

weft_buffer stage_next_part(struct domain *domain, const struct op *op, size_t offset)
{
    const struct adapter *adapter = domain->adapter;
    const weft_buffer *buffer = op->buffers;
    struct staging *local_key = NULL;
    for (; offset >= buffer->length; buffer++)
        offset -= buffer->length;
    weft_buffer part = { (uint8_t *)buffer->data + offset,
                         min_size(buffer->length - offset, adapter->max_message), buffer->region };
    size_t bounced = min_size(max_size(adapter->budgets[FOR_SENDS].limit / 2, MIN_PART), MAX_PART);
    if (!find_mr(domain, &part, is_inbound(op), &local_key))
        part.length = min_size(part.length, bounced);
    return part;
}

bool stage_copy_back(const struct staging *staging, const struct op *op, size_t length)
{
    struct cursor to = cursor_at_start(op->buffers);
    if (!staging || !staging->copy)
        return true;
    if (!op_usable(op))
        return false;
    cursor_scatter(&to, staging->copy, length);
    return true;
}

/* ---- Waiting for locked memory ---- */

static void wake_memory_waiters(struct timer *timer)
{
    struct list waiters;
    list_move_all(&waiters, &CONTAINER_OF(timer, struct adapter, memory_freed)->memory_waiters);
    for (struct list *node = NULL; (node = list_pop(&waiters));) {
        struct memory_waiter *waiter = CONTAINER_OF(node, struct memory_waiter, node);
        waiter->retry(waiter);
    }
}

void stage_retry_later(struct adapter *adapter, struct memory_waiter *waiter)
{
    if (!list_linked(&waiter->node))
        list_append(&adapter->memory_waiters, &waiter->node);
    if (!timer_running(&adapter->memory_freed))
        loop_start_timer(&adapter->context->loop, &adapter->memory_freed, RETRY_PERIOD,
                         wake_memory_waiters);
}

void stage_release(struct adapter *adapter, struct staging *staging)
{
    if (!staging)
        return;
    staging_unref(staging);
    if (!list_empty(&adapter->memory_waiters))
        loop_start_timer(&adapter->context->loop, &adapter->memory_freed, 0, wake_memory_waiters);
}
