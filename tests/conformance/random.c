/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Seeded random traffic, both ways on several connections at once, checked against a model: a copy
 * of the peer's region that each operation is applied to as it is posted. TEST_SEED picks the run.
 */
#include "fixture.h"

enum {
    LANES = 3,
    OPERATIONS = 1500, /* of each side on each lane */
    MESSAGES = 400,
    IN_FLIGHT = 48,
    REGION_SIZE = 600 * 1024, /* more than a window */
    MOST_PIECES = 3,
};

struct posted {
    uint32_t type;
    size_t length;
    uint8_t *bytes;
    uint8_t *expected; /* of what it fetches */
    bool silent;
};

struct lane {
    weft_conn *conn;
    weft_remote remote;
    uint8_t *model;
    struct posted ops[IN_FLIGHT];
    uint64_t posted, ended, fetching;
    uint64_t sent, receives, received;
    bool closed;
};

static struct lane lanes[LANES];
static uint64_t seed, draws;

static size_t below(size_t limit)
{
    return scramble(seed * 2 + me.is_client + scramble(++draws)) % limit;
}

/* Mostly short, with every order of magnitude up to the region's size. */
static size_t length_from(uint64_t random)
{
    size_t limit = random % 4 ? 100 : (size_t)REGION_SIZE >> (random >> 8) % 12;
    return (random >> 16) % (limit + 1);
}

/* Both sides can work out a message. */
static uint64_t message_seed(const struct lane *lane, bool from_client, uint64_t number)
{
    return scramble(scramble(seed) + number * 2 * LANES + (uint64_t)(lane - lanes) * 2 +
                    from_client);
}

static uint32_t split(uint8_t *bytes, size_t length, weft_buffer pieces[MOST_PIECES])
{
    uint32_t count = 1 + (uint32_t)below(MOST_PIECES);
    for (uint32_t i = 0; i < count; i++) {
        size_t part = i + 1 == count ? length : below(length + 1);
        pieces[i] = (weft_buffer){ .data = bytes, .length = part };
        bytes += part;
        length -= part;
    }
    return count;
}

/* ---- Posting ---- */

static void plan_send(struct lane *lane, struct posted *record, weft_op *op)
{
    uint64_t message = message_seed(lane, me.is_client, lane->sent++);
    record->length = length_from(message);
    record->bytes = pattern_new(record->length, message);
    op->flags |= WEFT_IMMEDIATE | (below(2) ? WEFT_DELIVERED : 0) | (below(2) ? WEFT_COPY : 0);
    op->immediate = (uint32_t)message;
}

static void plan_transfer(struct lane *lane, struct posted *record, weft_op *op)
{
    record->length = length_from(below(SIZE_MAX));
    size_t offset = below(REGION_SIZE - record->length + 1);
    record->bytes = pattern_new(record->length, draws);
    op->remote = at(lane->remote, offset);
    if (op->type == WEFT_WRITE)
        memcpy(lane->model + offset, record->bytes, record->length);
    else
        record->expected = memcpy(zeroes_new(record->length), lane->model + offset, record->length);
}

static void plan_atomic(struct lane *lane, struct posted *record, weft_op *op)
{
    size_t offset = below(REGION_SIZE / sizeof(uint64_t)) * sizeof(uint64_t);
    uint64_t old;
    memcpy(&old, lane->model + offset, sizeof old);
    op->remote = at(lane->remote, offset);
    op->operand = below(SIZE_MAX);
    op->compare = old + below(2);
    uint64_t new = op->type == WEFT_FETCH_ADD ? old + op->operand : op->operand;
    if (op->type != WEFT_COMPARE_SWAP || op->compare == old)
        memcpy(lane->model + offset, &new, sizeof new);
    if (op->type != WEFT_ATOMIC_WRITE) {
        record->length = sizeof old;
        record->bytes = zeroes_new(sizeof old);
        record->expected = memcpy(zeroes_new(sizeof old), &old, sizeof old);
    }
}

static uint32_t choose_type(const struct lane *lane)
{
    static const uint32_t others[] = { WEFT_WRITE,        WEFT_WRITE,     WEFT_WRITE,
                                       WEFT_READ,         WEFT_READ,      WEFT_FLUSH,
                                       WEFT_ATOMIC_WRITE, WEFT_FETCH_ADD, WEFT_COMPARE_SWAP };
    bool sends = below(OPERATIONS - lane->posted) < MESSAGES - lane->sent;
    return sends ? WEFT_SEND : others[below(COUNT_OF(others))];
}

static void post_operation(struct lane *lane)
{
    struct posted *record = &lane->ops[lane->posted % IN_FLIGHT];
    weft_buffer pieces[MOST_PIECES];
    weft_op op = { .type = choose_type(lane), .id = lane->posted, .remote = lane->remote };
    bool must_signal = lane->posted % (IN_FLIGHT / 2) == 0 || lane->posted == OPERATIONS - 1;
    *record = (struct posted){ .type = op.type, .silent = !must_signal && below(2) };
    /* Only the fence keeps a change from overtaking a read that the model has answered already. */
    if (lane->fetching && op.type != WEFT_SEND && op.type != WEFT_READ)
        op.flags |= WEFT_FENCE;
    if (op.type == WEFT_SEND)
        plan_send(lane, record, &op);
    else if (op.type == WEFT_WRITE || op.type == WEFT_READ)
        plan_transfer(lane, record, &op);
    else if (op.type != WEFT_FLUSH)
        plan_atomic(lane, record, &op);
    op.flags |= record->silent ? WEFT_SILENT : 0;
    op.buffers = pieces;
    op.count = record->bytes ? split(record->bytes, record->length, pieces) : 0;
    lane->fetching += record->expected != NULL;
    lane->posted++;
    assert_status(weft_post(lane->conn, &op, 1), 1);
}

static void post_receive(struct lane *lane)
{
    weft_buffer pieces[MOST_PIECES];
    size_t length = length_from(message_seed(lane, !me.is_client, lane->receives)) + below(2);
    POST(lane->conn, .type = WEFT_RECV, .id = lane->receives++, .buffers = pieces,
         .count = split(zeroes_new(length), length, pieces));
}

/* ---- Checking ---- */

static void check_message(struct lane *lane, const weft_event *event)
{
    uint64_t message = message_seed(lane, !me.is_client, lane->received);
    assert_int_equal(event->id, lane->received++);
    assert_int_equal(event->length, length_from(message));
    assert_int_equal(event->immediate, (uint32_t)message);
    assert_pattern(event->data, event->length, message);
    free(event->data);
}

/* An event stands for the silent operations before it. */
static void check_operations(struct lane *lane, const weft_event *event)
{
    assert_in_range(event->id, lane->ended, lane->posted - 1);
    for (; lane->ended <= event->id; lane->ended++) {
        struct posted *record = &lane->ops[lane->ended % IN_FLIGHT];
        assert_int_equal(record->silent, lane->ended < event->id);
        if (!record->silent) {
            assert_int_equal(event->type, record->type);
            assert_int_equal(event->length, record->length);
        }
        if (record->expected)
            assert_memory_equal(record->bytes, record->expected, record->length);
        lane->fetching -= record->expected != NULL;
        free(record->bytes);
        free(record->expected);
    }
}

static void check(const weft_event *event)
{
    struct lane *lane = event->user;
    assert_ok(event->status);
    assert_false(lane->closed);
    if (event->type == WEFT_CLOSED)
        lane->closed = true;
    else if (event->type == WEFT_RECV)
        check_message(lane, event);
    else
        check_operations(lane, event);
}

/* ---- The run ---- */

static bool can_post(const struct lane *lane)
{
    return lane->posted < OPERATIONS && lane->posted - lane->ended < IN_FLIGHT;
}

static bool is_through(void)
{
    for (const struct lane *lane = lanes; lane < lanes + LANES; lane++)
        if (lane->posted < OPERATIONS || lane->receives < MESSAGES)
            return false;
    return true;
}

static bool could_act(void)
{
    for (const struct lane *lane = lanes; lane < lanes + LANES; lane++)
        if (can_post(lane) || (lane->receives < MESSAGES && lane->receives == lane->received))
            return true;
    return false;
}

/* Receives come late, and the caller sometimes goes away, so progress is made in every way. */
static void take_a_step(void)
{
    struct lane *lane = &lanes[below(LANES)];
    size_t choice = below(1000);
    weft_event event;
    if (!could_act()) {
        event = next_event(me.queue);
        check(&event);
    } else if (choice < 500 && can_post(lane)) {
        post_operation(lane);
    } else if (choice < 600 && lane->receives < MESSAGES && lane->receives < lane->received + 4) {
        post_receive(lane);
    } else if (choice == 999) {
        sleep_us(3 * MILLISECOND);
    } else if (weft_poll(me.queue, &event, 1) == 1) {
        check(&event);
    }
}

/* Each side offers a region to the other, so share(), which goes one way, will not do. */
static void open_lane(struct lane *lane)
{
    struct area own = area_new(REGION_SIZE, ALLOW_ALL, NULL);
    lane->conn = establish(OPTIONS(conn, .user = lane, .close_timeout_us = PATIENCE_US));
    lane->model = scratch(REGION_SIZE);
    peer_send(me.peer, &own.remote, sizeof own.remote);
    peer_receive(me.peer, &lane->remote, sizeof lane->remote);
}

static void random_traffic_matches_a_model(void)
{
    seed = test_seed();
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        open_lane(lane);
    meet("open");
    while (!is_through())
        take_a_step();

    /* Both disconnect with work under way, and none of it may be lost. */
    meet("posted");
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        assert_ok(weft_disconnect(lane->conn));
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        while (!lane->closed) {
            weft_event event = next_event(me.queue);
            check(&event);
        }
        assert_int_equal(lane->ended, OPERATIONS);
        assert_int_equal(lane->received, MESSAGES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { REGION_TESTS(random_traffic_matches_a_model) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
