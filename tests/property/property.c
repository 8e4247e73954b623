/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Random operations, deregistrations, disconnects and cuts between two contexts, judged by model.c.
 * Over tcp, every byte passes through a relay. TEST_SEED fixes the scripts and the steps, though
 * not the moments at which the background threads step in.
 */
#include "property.h"
#include "relay.h"

#include <inttypes.h>

enum {
    ROUNDS = UNDER_TSAN ? 24 : 48,
    CONNECTIONS = 3, /* at a time, on one link */
    ENDS = 2 * CONNECTIONS,
    ROUNDS_PER_CUT = 6,
    MAX_PIECES = 3,
};

static struct relay *relay;
static weft_context *contexts[2]; /* the dialler's, with the even ends, and the listener's */
static weft_queue *queues[2];
static struct end ends[ENDS];
static uint64_t scripts, schedule; /* two sequences, so that timing cannot change the scripts */
static bool link_was_cut;
static unsigned outcomes[-WEFT_E_NO_REGION + 1]; /* by final status */

/* ---- Scripts ---- */

static size_t some_length(void)
{
    return random_below(
        &scripts,
        1 + (random_below(&scripts, 4) ? 100 : REGION_SIZE >> random_below(&scripts, 10)));
}

/* Most accesses meet in the first bytes, so that their order shows. */
static size_t some_offset(size_t length)
{
    size_t room = REGION_SIZE - length + 1;
    return random_below(&scripts, room > 200 && random_below(&scripts, 4) ? 200 : room);
}

static struct operation plan_operation(void)
{
    enum { ANY = WEFT_SILENT | WEFT_FENCE };
    static const weft_op kinds[] = {
        { WEFT_SEND, WEFT_SILENT },
        { WEFT_SEND, ANY | WEFT_DELIVERED | WEFT_IMMEDIATE },
        { WEFT_WRITE, ANY | WEFT_COPY },
        { WEFT_WRITE, WEFT_SILENT },
        { WEFT_READ, ANY },
        { WEFT_READ, 0 },
        { WEFT_ATOMIC_WRITE, ANY },
        { WEFT_FETCH_ADD, ANY },
        { WEFT_COMPARE_SWAP, ANY },
        { WEFT_FLUSH, ANY },
    };
    struct operation planned = { .op = kinds[random_below(&scripts, COUNT_OF(kinds))] };
    weft_op *op = &planned.op;
    op->flags &= (uint32_t)random_below(&scripts, UINT8_MAX + 1);
    op->immediate = (uint32_t)random_below(&scripts, INT32_MAX);
    op->operand = random_below(&scripts, 3);
    op->compare = random_below(&scripts, 3);
    if (op->type <= WEFT_READ) {
        planned.length = some_length();
        planned.offset = some_offset(planned.length);
    } else {
        bool fetches = op->type == WEFT_FETCH_ADD || op->type == WEFT_COMPARE_SWAP;
        planned.length = fetches ? sizeof(uint64_t) : 0;
        planned.offset = some_offset(sizeof(uint64_t)) / sizeof(uint64_t) * sizeof(uint64_t);
    }
    planned.bytes = pattern_new(planned.length, op->immediate);
    return planned;
}

/* The model knows no overtaking, so a fence goes wherever that could show. */
static void add_fences(struct end *end)
{
    bool reading = false;
    bool updating = false;
    for (struct operation *at = end->operations; at < end->operations + end->planned; at++) {
        uint32_t type = at->op.type;
        if (type != WEFT_SEND && (updating || (reading && type != WEFT_READ)))
            at->op.flags |= WEFT_FENCE;
        if (at->op.flags & WEFT_FENCE)
            reading = updating = false;
        reading |= type == WEFT_READ;
        updating |= type == WEFT_FETCH_ADD || type == WEFT_COMPARE_SWAP;
    }
}

static void plan(struct end *end)
{
    end->planned = random_below(&scripts, MAX_OPERATIONS + 1);
    for (size_t i = 0; i < end->planned; i++)
        end->operations[i] = plan_operation();
    add_fences(end);
    end->deregisters_at = random_below(&scripts, 8 * MAX_OPERATIONS);
    end->deregisters_amid_write = random_below(&scripts, 6) == 0;
    end->ending = random_below(&scripts, 5) ? ENDS_BY_DISCONNECT : ENDS_BY_CLOSE;
    if (end->peer->ending != ENDS_WITH_PEER && random_below(&scripts, 3) == 0)
        end->ending = ENDS_WITH_PEER;
}

/* ---- Acting ---- */

static bool post_in_pieces(struct end *end, weft_op op, uint8_t *bytes, size_t length)
{
    weft_buffer pieces[MAX_PIECES];
    op.buffers = pieces;
    op.count = length ? 1 + (uint32_t)random_below(&schedule, MAX_PIECES) : 0;
    for (uint32_t i = 0; i < op.count; i++) {
        size_t part = i + 1 < op.count ? random_below(&schedule, length + 1) : length;
        pieces[i] = (weft_buffer){ .data = bytes, .length = part };
        bytes += part;
        length -= part;
    }
    int result = weft_post(end->conn, &op, 1);
    if (result != 1)
        assert_status(result, WEFT_E_CLOSED);
    return result == 1;
}

static void post_operation(struct end *end)
{
    struct operation *next = &end->operations[end->posted];
    bool is_checked = next->op.type > WEFT_READ || (next->op.type != WEFT_SEND && next->length);
    next->op.id = end->posted;
    next->op.remote = at(end->peer->area.remote, next->offset);
    next->too_late = is_checked && end->peer->deregistered;
    if (post_in_pieces(end, next->op, next->bytes, next->length)) {
        end->posted++;
        end->messages += next->op.type == WEFT_SEND;
    }
}

static bool post_receive(struct end *end)
{
    const struct operation *message = nth_message(end->peer, end->receives);
    if (!message)
        return false;
    size_t room = message->length + random_below(&schedule, 2);
    uint8_t *bytes = zeroes_new(room);
    if (!post_in_pieces(end, (weft_op){ .type = WEFT_RECV, .id = end->receives }, bytes, room)) {
        free(bytes);
        return false;
    }
    end->inbox[end->receives++] = bytes;
    return true;
}

/* The locks keep the region still while it is copied: over shm, the peer writes it too. */
static void close_region(struct end *end)
{
    end->last_contents = zeroes_new(REGION_SIZE);
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        assert_ok(weft_lock(contexts[i]));
    memcpy(end->last_contents, end->area.data, REGION_SIZE);
    assert_ok(weft_region_close(end->area.region));
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        assert_ok(weft_unlock(contexts[i]));
}

static bool has_landed(const struct end *target, const struct operation *write, size_t index)
{
    return peek_byte(target->area.data + write->offset + index) == write->bytes[index];
}

static bool is_amid_write(const struct end *target)
{
    const struct end *peer = target->peer;
    for (size_t i = peer->ended; i < peer->posted; i++) {
        const struct operation *write = &peer->operations[i];
        if (write->op.type == WEFT_WRITE && write->length && has_landed(target, write, 0) &&
            !has_landed(target, write, write->length - 1))
            return true;
    }
    return false;
}

static void deregister_if_due(struct end *end)
{
    if (end->deregistered || !(end->posted >= end->deregisters_at ||
                               (end->deregisters_amid_write && is_amid_write(end))))
        return;
    close_region(end);
    end->deregistered = true;
}

static void disconnect(struct end *end)
{
    if (random_below(&schedule, 2))
        while (post_receive(end))
            continue;
    end->disconnected = true;
    end->receives_at_disconnect = end->receives;
    assert_ok(weft_disconnect(end->conn));
}

static void follow_script(struct end *end)
{
    if (end->disconnected)
        return;
    if (end->has_status) {
        disconnect(end); /* for the receives that are left */
    } else if (end->posted < end->planned) {
        post_operation(end);
    } else if (end->ending == ENDS_BY_DISCONNECT) {
        disconnect(end);
    } else if (end->ending == ENDS_BY_CLOSE) {
        assert_ok(weft_conn_close(end->conn));
        end->closed = true;
    }
}

/* Forwards a piece of random size in a random direction, unless that direction is pausing. */
static void step_relay(void)
{
    enum { MAX_PAUSE = 200 };
    static const size_t limits[] = { 1, 8, 8, 64, 64, 64, KIB, 16 * KIB, RELAY_MAX_PIECE };
    static size_t pauses[2]; /* in steps */
    enum relay_side from = random_below(&schedule, 2) ? RELAY_LISTENER : RELAY_DIALLER;
    if (pauses[from]) {
        pauses[from]--;
    } else if (random_below(&schedule, 2 * MAX_PAUSE) == 0) {
        pauses[from] = random_below(&schedule, MAX_PAUSE);
    } else {
        size_t limit = limits[random_below(&schedule, COUNT_OF(limits))];
        relay_pass(relay, from, 1 + random_below(&schedule, limit));
    }
}

static void take_a_step(size_t pace)
{
    struct end *end = &ends[random_below(&schedule, ENDS)];
    weft_event event;
    step_relay();
    if (weft_poll(queues[random_below(&schedule, 2)], &event, 1) == 1)
        model_check_event(event.user, &event);
    deregister_if_due(end);
    if (!end->closed && random_below(&schedule, pace) == 0)
        follow_script(end);
    if (!end->closed && random_below(&schedule, 4 * pace) == 0)
        post_receive(end);
    if (random_below(&schedule, 5000) == 0)
        sleep_us(3 * MILLISECOND); /* lets the background threads take over */
}

/* ---- A round ---- */

static weft_event await_event(size_t side, int type)
{
    weft_event event;
    WAIT_UNTIL(
        (step_relay(), weft_poll(queues[!side], NULL, 0), weft_poll(queues[side], &event, 1) == 1));
    return check_event(event, type, WEFT_OK, HERE);
}

static void open_end(struct end *end, size_t side)
{
    weft_region *region = NULL;
    assert_ok(me.allocates
                  ? weft_region_allocate(contexts[side], REGION_SIZE, ALLOW_ALL, NULL, &region)
                  : weft_region_register(contexts[side], zeroes_new(REGION_SIZE), REGION_SIZE,
                                         ALLOW_ALL, NULL, &region));
    end->area = area_of(region);
    assert_ok(weft_conn_open(
        queues[side], OPTIONS(conn, .user = end, .close_timeout_us = WEFT_FOREVER), &end->conn));
    plan(end);
}

static void open_connection(struct end pair[2])
{
    for (size_t side = 0; side < 2; side++)
        pair[side] = (struct end){ .peer = &pair[!side] };
    for (size_t side = 0; side < 2; side++)
        open_end(&pair[side], side);
    assert_ok(weft_connect(pair[0].conn, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
    assert_ok(weft_accept(await_event(1, WEFT_REQUEST).request, pair[1].conn, NULL, 0));
    for (size_t side = 0; side < 2; side++)
        await_event(side, WEFT_CONNECTED);
}

static bool all_are_over(void)
{
    for (const struct end *end = ends; end < ends + ENDS; end++)
        if (!end->closed && !(end->has_status && end->receives_ended == end->receives))
            return false;
    return true;
}

static void free_end(struct end *end)
{
    assert_true(end->closed || weft_conn_close(end->conn) == WEFT_OK);
    if (!me.allocates) {
        assert_true(memcmp(end->area.data, end->last_contents, REGION_SIZE) == 0);
        free(end->area.data);
    }
    free(end->last_contents);
    for (size_t i = 0; i < end->planned; i++)
        free(end->operations[i].bytes);
    for (size_t i = 0; i < end->receives; i++)
        free(end->inbox[i]);
}

static void judge(void)
{
    for (struct end *end = ends; end < ends + ENDS; end++)
        if (!end->deregistered)
            close_region(end);
    for (const struct end *end = ends; end < ends + ENDS; end++) {
        model_check_outcome(end, link_was_cut);
        outcomes[-end->status] += end->has_status;
    }
    for (struct end *end = ends; end < ends + ENDS; end++)
        free_end(end);
}

static void play_round(bool cuts)
{
    size_t pace =
        (size_t)1 << random_below(&scripts, 5); /* steps of the link for one of a script */
    size_t cut_at = random_below(&scripts, pace * MAX_OPERATIONS * CONNECTIONS);
    for (struct end *pair = ends; pair < ends + ENDS; pair += 2)
        open_connection(pair);
    link_was_cut = false;
    int64_t deadline = now_us() + PATIENCE_US;
    for (size_t step = 0; !all_are_over(); step++) {
        assert_true(now_us() < deadline);
        take_a_step(pace);
        if (cuts && step == cut_at) {
            relay_cut(relay);
            link_was_cut = true;
        }
    }
    judge();
}

static void whatever_happens_fits_the_model(void)
{
    bool is_relayed = transport_is("tcp");
    scripts = test_seed();
    schedule = ~test_seed();
    contexts[0] = me.context;
    queues[0] = me.queue;
    assert_ok(weft_open(NULL, &contexts[1], &queues[1]));
    assert_ok(weft_listen(queues[1], any_port(), NULL, &me.listener));
    relay =
        relay_open(listen_on_own_port(me.address), (uint16_t)listener_info(me.listener).port, NULL);

    for (int round = 1; round <= ROUNDS; round++)
        play_round(is_relayed && round % ROUNDS_PER_CUT == 0);

    print_message("ends: %u in order, %u aborted, %u without a region, %u cut off\n",
                  outcomes[WEFT_OK], outcomes[-WEFT_E_ABORTED], outcomes[-WEFT_E_NO_REGION],
                  outcomes[-WEFT_E_PEER_DIED]);
    assert_true(outcomes[WEFT_OK] && outcomes[-WEFT_E_ABORTED] && outcomes[-WEFT_E_NO_REGION]);
    assert_true(outcomes[-WEFT_E_PEER_DIED] || !is_relayed);
    relay_close(relay);
    assert_ok(weft_close(contexts[1]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLANNED_TEST(whatever_happens_fits_the_model, "/registered", .alone = true),
        PLANNED_TEST(whatever_happens_fits_the_model, "/allocated", .alone = true,
                     .allocated = true),
    };
    print_message("TEST_SEED=%" PRIu64 "\n", test_seed());
    return cmocka_run_group_tests(tests, NULL, NULL);
}
