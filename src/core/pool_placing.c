/* SPDX-License-Identifier: BSD-3-Clause */
/* POOL_PLACING: the program's function names the buffers for each message as it arrives. */
#include "base/error.h"
#include "core/pool_kinds.h"
#include "core/validate.h"

static int call_place_function(struct conn *conn, const struct arrival *arrival,
                               weft_placement *placement)
{
    _Alignas(max_align_t) uint8_t head[WEFT_HEAD_SIZE]; /* a copy, which the peer cannot change */
    struct pool *pool = conn->pool;
    placement->conn = conn->handle;
    placement->user = conn->user;
    placement->length = arrival->length;
    placement->head = head;
    placement->head_length = min_size(arrival->head_length, sizeof head);
    placement->flags = arrival->flags;
    placement->immediate = arrival->immediate;
    copy_bytes(head, arrival->head, placement->head_length);
    lock_set_in_callback(conn->context->lock, true);
    int result = pool->place(placement, pool->place_user);
    lock_set_in_callback(conn->context->lock, false);
    placement->head = NULL;
    return result;
}

static int report_wrong_answer(const struct conn *conn, int status)
{
    log_line(&conn->context->settings.log, LOG_WARN, "a pool's place function went wrong: %s",
             weft_last_error());
    return status;
}

NOINLINE FLATTEN int placing_claim(struct conn *conn, const struct arrival *arrival,
                                   struct op **receive)
{
    weft_buffer buffers[WEFT_PLACED_BUFFERS];
    weft_placement placement = { .size = sizeof placement, .buffers = buffers };
    int count = call_place_function(conn, arrival, &placement);
    if (count == WEFT_CONSUMED) {
        if (UNLIKELY(arrival->length > WEFT_HEAD_SIZE || arrival->flags & WEFT_WRITTEN))
            return report_wrong_answer(
                conn, FAIL(WEFT_E_INVALID,
                           "WEFT_CONSUMED is only for a send of up to %d bytes; name buffers",
                           WEFT_HEAD_SIZE));
        conn_count_received(conn, arrival->length);
        return WEFT_CONSUMED;
    }
    if (count < 0)
        return status_is_error(count) ? count : WEFT_E_INVALID;
    weft_op op = {
        .type = WEFT_RECV, .id = placement.id, .buffers = buffers, .count = (uint32_t)count
    };
    int status = count <= WEFT_PLACED_BUFFERS
                     ? validate_pool_receive(conn->context, &op, true, receive)
                     : FAIL(WEFT_E_INVALID, "%d buffers are too many; there is room for %d", count,
                            WEFT_PLACED_BUFFERS);
    return status < 0 ? report_wrong_answer(conn, status) : status;
}
