/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The model. An end's operations take effect one after another, up to some point: all that
 * succeeded, perhaps more, and perhaps the start of a write. If the end's final status is WEFT_OK,
 * that is all of them. Any other status needs a cause.
 */
#include "property.h"

const struct operation *nth_message(const struct end *end, size_t number)
{
    for (size_t i = 0; i < end->planned; i++)
        if (end->operations[i].op.type == WEFT_SEND && number-- == 0)
            return &end->operations[i];
    return NULL;
}

/* ---- Events: each operation ends once, in order, and none succeeds after a failure ---- */

static void end_next(struct end *end, bool success)
{
    if (success) {
        assert_int_equal(end->succeeded++, end->ended);
        assert_false(end->operations[end->ended].too_late);
    }
    end->ended++;
}

static void end_silent_before(struct end *end, size_t id)
{
    while (end->ended < id) {
        assert_true(end->operations[end->ended].op.flags & WEFT_SILENT);
        end_next(end, true);
    }
}

static void check_operation(struct end *end, const weft_event *event)
{
    assert_in_range(event->id, end->ended, end->posted - 1);
    const struct operation *operation = &end->operations[event->id];
    end_silent_before(end, event->id);
    assert_int_equal(event->type, operation->op.type);
    if (event->status == WEFT_OK) {
        assert_false(operation->op.flags & WEFT_SILENT);
        assert_int_equal(event->length, operation->length);
    } else if (end->succeeded < end->ended) {
        assert_status(event->status, WEFT_E_CANCELLED);
    }
    end_next(end, event->status == WEFT_OK);
}

static void check_receive(struct end *end, const weft_event *event)
{
    assert_int_equal(event->id, end->receives_ended++);
    if (event->status != WEFT_OK)
        return;
    assert_false(end->has_status);
    assert_int_equal(event->id, end->received++);
    assert_true(event->id < end->peer->messages);
    const struct operation *message = nth_message(end->peer, event->id);
    assert_int_equal(event->length, message->length);
    assert_int_equal(event->flags, message->op.flags & WEFT_IMMEDIATE);
    assert_true(!event->flags || event->immediate == message->op.immediate);
    assert_memory_equal(end->inbox[event->id], message->bytes, message->length);
}

void model_check_event(struct end *end, const weft_event *event)
{
    assert_false(end->closed);
    if (event->type == WEFT_RECV) {
        check_receive(end, event);
        return;
    }
    assert_false(end->has_status);
    if (event->type == WEFT_CLOSED) {
        end_silent_before(end, end->posted);
        end->has_status = true;
        end->status = event->status;
    } else {
        check_operation(end, event);
    }
}

/* ---- The region ---- */

/* With `check`, compares what the operation fetched. */
static void apply(const struct operation *operation, uint8_t *region, bool check)
{
    const weft_op *op = &operation->op;
    uint8_t *place = region + operation->offset;
    if (op->type == WEFT_WRITE)
        memcpy(place, operation->bytes, operation->length);
    else if (check && op->type != WEFT_SEND)
        assert_memory_equal(operation->bytes, place, operation->length);
    if (op->type < WEFT_ATOMIC_WRITE || op->type > WEFT_COMPARE_SWAP)
        return;
    uint64_t *word = (void *)place;
    if (op->type == WEFT_FETCH_ADD)
        *word += op->operand;
    else if (op->type == WEFT_ATOMIC_WRITE || *word == op->compare)
        *word = op->operand;
}

static void apply_what_arrived(const struct operation *write, uint8_t *region, const uint8_t *real)
{
    for (size_t i = 0; i < write->length && real[write->offset + i] == write->bytes[i]; i++)
        region[write->offset + i] = write->bytes[i];
}

static void check_region(const struct end *end)
{
    const uint8_t *real = end->peer->last_contents;
    uint8_t *region = zeroes_new(REGION_SIZE);
    const struct operation *next = end->operations;
    for (; next < end->operations + end->succeeded; next++)
        apply(next, region, true);
    for (; next < end->operations + end->posted && !next->too_late; next++) {
        if (next->op.type == WEFT_WRITE)
            apply_what_arrived(next, region, real);
        if (memcmp(region, real, REGION_SIZE) == 0)
            break;
        apply(next, region, false);
    }
    if (memcmp(region, real, REGION_SIZE) != 0)
        fail_at(HERE,
                "no prefix of the %zu operations, of which %zu succeeded, explains the region",
                end->posted, end->succeeded);
    free(region);
}

/* ---- The outcome ---- */

/* Whether its success shows that the peer has carried out all before it. */
static bool is_acknowledged(const weft_op *op)
{
    return op->type != WEFT_SEND || op->flags & WEFT_DELIVERED;
}

static size_t messages_known_to_have_arrived(const struct end *end)
{
    size_t sent = 0;
    size_t known = 0;
    for (size_t i = 0; i < end->succeeded; i++) {
        sent += end->operations[i].op.type == WEFT_SEND;
        if (is_acknowledged(&end->operations[i].op))
            known = sent;
    }
    return end->has_status && end->status == WEFT_OK ? end->messages : known;
}

static bool has_cause(const struct end *end, bool link_was_cut)
{
    const struct end *peer = end->peer;
    switch (end->status) {
    case WEFT_OK:
        return end->succeeded == end->posted;
    case WEFT_E_NO_REGION:
        return end->deregistered || peer->deregistered;
    case WEFT_E_ABORTED: /* a side that disconnects does not wait for itself to post receives */
        return peer->closed || (peer->disconnected && peer->receives_at_disconnect < end->messages);
    default:
        return end->status == WEFT_E_PEER_DIED && link_was_cut;
    }
}

void model_check_outcome(const struct end *end, bool link_was_cut)
{
    if (end->has_status && !has_cause(end, link_was_cut))
        fail_at(HERE, "nothing explains the final status \"%s\" after %zu of %zu operations",
                weft_strerror(end->status), end->succeeded, end->posted);
    if (!end->peer->closed)
        assert_in_range(end->peer->received, messages_known_to_have_arrived(end), end->messages);
    check_region(end);
}
