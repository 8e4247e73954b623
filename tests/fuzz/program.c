/* SPDX-License-Identifier: BSD-3-Clause */
/* The two programs. They make any call that weft.h allows, in any order. */
#include "ledger.h"

#define ADDRESS "127.0.0.1:7"
#define ALLOW_ALL (WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC)

enum {
    LANES = 5,
    LENDING_LANE = 2,
    PLACING_LANE = 3,
    FIRST_LANES = 4,
    FIRST_RECEIVE = 100,
    MAX_PIECES = 3,
    SHORT_STREAM = 8,
    LONG_STREAM = 1100,
    EVENTS_PER_POLL = 8,
    ROUNDS_PER_EXCHANGE = 2,
    SHARED_ROUNDS = 10,
    /* The limit for connecting or closing. Reading a ring full of empty frames takes 288 rounds. */
    MAX_ROUNDS = 400,
    OWN_DOMAIN = 1,
};

static const struct area_kind {
    size_t length;
    uint32_t rights, domain;
    enum use use;
} area_kinds[] = {
    { 48 * KIB + 3, ALLOW_ALL, OWN_DOMAIN, USE_WRITE },
    { 100, WEFT_ALLOW_READ, 0, USE_READ },
    { 100, ALLOW_ALL, OWN_DOMAIN + 1, USE_NONE },
    [ALLOCATED_AREA] = { 48 * KIB, ALLOW_ALL, 0, USE_WRITE },
    { 100, WEFT_ALLOW_WRITE | WEFT_ALLOW_DURABLE | WEFT_ASSUME_DURABLE, 0, USE_WRITE },
    { MAX_LENGTH, ALLOW_ALL, 0, USE_WRITE },
};

struct area {
    weft_region *region; /* null while it is closed */
    weft_remote remote;  /* kept after the close, so that the peer can use a stale key */
    struct block memory;
};

static struct program {
    weft_context *context;
    weft_queue *queue;
    weft_pool *pools[LANES];
    weft_listener *listener;
    weft_request *requests[LANES];
    size_t request_count;
    struct lane lanes[LANES];
    struct area areas[COUNT_OF(area_kinds)];
    /* The area that was toggled last, or 0 if that was one of the initial areas. */
    size_t newest_area;
} programs[SIDES];

/* Each input enables only some features, since one feature can hide the states of another. */
static struct features {
    size_t waiting_bytes, depth_bytes;
    uint32_t depth;
    bool cancels, may_fail;
} features;

static const uint8_t private_data[WEFT_MAX_PRIVATE_DATA];

#define OPTIONS(kind, ...)                                                                         \
    (&(weft_##kind##_options){ .size = sizeof(weft_##kind##_options), __VA_ARGS__ })

/* ---- Choices ---- */

static struct features choose_features(void)
{
    static const size_t budgets[] = { 0, 1, WIRE_WINDOW, 3 * WIRE_WINDOW };
    static const size_t depths_in_bytes[] = { 0, 0, 100, 64 * KIB };
    size_t bits = choose(UINT8_MAX + 1);
    return (struct features){ .waiting_bytes = budgets[bits & 3],
                              .depth_bytes = depths_in_bytes[bits >> 2 & 3],
                              .depth = (bits >> 4 & 3) == 3 ? SHORT_STREAM / 2 : 0,
                              .cancels = bits >> 6 & 1,
                              .may_fail = bits >> 7 };
}

static struct lane *choose_lane(enum side side)
{
    static const size_t lanes[] = { 0, 0, 0, 0, 1, 1, LENDING_LANE, PLACING_LANE, PLACING_LANE, 4 };
    return &programs[side].lanes[CHOOSE_FROM(lanes)];
}

struct context *context_of(enum side side)
{
    struct handle_cell *cell = handle_cell(programs[side].context, HANDLE_CONTEXT);
    return cell ? cell->object : NULL;
}

struct conn *choose_conn(enum side side)
{
    struct handle_cell *cell = handle_cell(choose_lane(side)->conn, HANDLE_CONN);
    return cell ? cell->object : NULL;
}

weft_remote choose_remote(enum side side, size_t *room)
{
    size_t area = rarely() ? choose(COUNT_OF(area_kinds)) : choose(2) * programs[side].newest_area;
    size_t length = area_kinds[area].length;
    size_t offset = rarely() ? length - choose(32) : choose(8) * sizeof(uint64_t);
    weft_remote remote = programs[side].areas[area].remote;
    remote.address += offset;
    *room = length - offset;
    return remote;
}

/* ---- Posting ---- */

static void post_in_pieces(struct lane *lane, weft_op op, weft_buffer whole, struct block memory)
{
    weft_buffer pieces[MAX_PIECES];
    op.buffers = pieces;
    op.count = whole.length && rarely() ? MAX_PIECES : whole.length > 0;
    for (uint32_t i = 0; i < op.count; i++) {
        pieces[i] = whole;
        pieces[i].length = i + 1 < op.count ? choose(whole.length + 1) : whole.length;
        whole.data = (uint8_t *)whole.data + pieces[i].length;
        whole.length -= pieces[i].length;
    }
    lane_post(lane, &op, memory);
}

/* Some buffers name a region, which a later step may close under them. */
static void post(enum side side, weft_op op, size_t length)
{
    struct lane *lane = choose_lane(side);
    const struct area *area = &programs[side].areas[0];
    if (!lane->conn)
        return;
    if (rarely() && area->region && length <= area->memory.length) {
        post_in_pieces(lane, op, (weft_buffer){ area->memory.data, length, area->region },
                       (struct block){ 0 });
        return;
    }
    struct block memory = block_lend(length, op_has_payload(op.type) ? USE_READ : USE_WRITE);
    if (memory.data)
        post_in_pieces(lane, op, (weft_buffer){ .data = memory.data, .length = length }, memory);
}

void post_operation(enum side side)
{
    enum { ORDER = WEFT_SILENT | WEFT_FENCE, PAYLOAD = ORDER | WEFT_COPY | WEFT_IMMEDIATE };
    static const weft_op kinds[] = {
        { WEFT_SEND, WEFT_SILENT },   { WEFT_SEND, PAYLOAD | WEFT_DELIVERED },
        { WEFT_WRITE, ORDER },        { WEFT_WRITE, PAYLOAD },
        { WEFT_READ, ORDER },         { WEFT_READ, 0 },
        { WEFT_ATOMIC_WRITE, ORDER }, { WEFT_FETCH_ADD, ORDER },
        { WEFT_COMPARE_SWAP, ORDER }, { WEFT_FLUSH, ORDER | WEFT_DURABLE },
    };
    weft_op op = CHOOSE_FROM(kinds);
    size_t room = MAX_LENGTH;
    size_t length = 0;
    if (features.may_fail && op.type != WEFT_SEND && !(op.flags & WEFT_IMMEDIATE))
        op.flags |= WEFT_MAY_FAIL;
    op.flags &= (uint32_t)choose(UINT8_MAX + 1);
    if (op.flags & WEFT_FENCE && (op.type == WEFT_SEND || op.flags & WEFT_IMMEDIATE))
        op.flags |= WEFT_SOLICITED; /* a choice of its own would change what old inputs mean */
    if (op.type != WEFT_SEND)
        op.remote = choose_remote(other(side), &room);
    if (op.type <= WEFT_READ)
        length = min_size(choose_length(), room + rarely());
    else if (op.type == WEFT_FETCH_ADD || op.type == WEFT_COMPARE_SWAP)
        length = sizeof(uint64_t);
    post(side, op, length);
}

static void cancel_receive(enum side side)
{
    struct lane *lane = choose_lane(side);
    if (lane->conn)
        lane_cancel(lane);
}

void post_receive(enum side side)
{
    if (features.cancels && choose(4) == 3) {
        cancel_receive(side);
        return;
    }
    post(side, (weft_op){ .type = WEFT_RECV }, choose_length() + (rarely() ? 0 : FIRST_RECEIVE));
}

/* Posts equal operations in a row: the engine has fast paths for that, and many fill the pipe. */
void post_stream(enum side side)
{
    size_t times = choose(32) == 7 ? LONG_STREAM : 2 + choose(SHORT_STREAM);
    input_repeat(post_receive, other(side), min_size(times, choose(2 * SHORT_STREAM)));
    input_repeat(post_operation, side, times);
    poll_once(side);
}

/* ---- Events ---- */

static int take_events(enum side side)
{
    struct program *program = &programs[side];
    weft_event events[EVENTS_PER_POLL];
    STORE_RELAXED(context_of(side)->progress.tick_flags, TICK_POLL_FDS); /* as a tick would */
    int count = weft_poll(program->queue, events, EVENTS_PER_POLL);
    REQUIRE(count >= 0);
    for (const weft_event *event = events; event < events + count; event++) {
        if (event->type != WEFT_REQUEST) {
            lane_check_event(event->user, event);
            continue;
        }
        check_private_data_of(event);
        if (program->request_count < LANES)
            program->requests[program->request_count++] = event->request;
    }
    return count;
}

void poll_once(enum side side)
{
    take_events(side);
}

static void serve(enum side side)
{
    cable_pass_all(side);
    while (take_events(side))
        continue;
}

void exchange(enum side side)
{
    for (int round = 0; round < ROUNDS_PER_EXCHANGE; round++) {
        serve(side);
        serve(other(side));
    }
}

/* ---- Connections and regions ---- */

/* The dialler dials, and the listener accepts a request if it has one. */
static void open_lane(enum side side, size_t index, const weft_connect_options *options)
{
    static struct entry entries[SIDES][LANES][2][LEDGER_SIZE];
    struct program *program = &programs[side];
    struct lane *lane = &program->lanes[index];
    if (lane->conn || (side == LISTENER && !program->request_count))
        return;
    weft_pool *pool = program->pools[index];
    *lane = (struct lane){ .pool = index == LENDING_LANE ? pool : NULL,
                           .has_pool = pool != NULL,
                           .has_depth_bytes = features.depth_bytes > 0,
                           .sends.entries = entries[side][index][0],
                           .receives.entries = entries[side][index][1] };
    REQUIRE(weft_conn_open(program->queue,
                           OPTIONS(conn, .user = lane, .pool = pool, .domain = OWN_DOMAIN,
                                   .depth = features.depth, .depth_bytes = features.depth_bytes,
                                   .withheld_rights = index == LANES - 1 ? WEFT_ALLOW_ATOMIC : 0),
                           &lane->conn) == 0);
    if (side == DIALLER) {
        REQUIRE(weft_connect(lane->conn, ADDRESS, options) == 0);
        return;
    }
    REQUIRE(weft_accept(program->requests[0], lane->conn, options->data, options->length) == 0);
    program->request_count--;
    memmove(program->requests, program->requests + 1, program->request_count * sizeof(void *));
}

static void open_some_lane(enum side side)
{
    weft_connect_options *options = OPTIONS(connect, .data = private_data);
    options->length = min_size(choose_length(), sizeof private_data);
    options->probe = rarely();
    for (size_t i = 0; i < LANES; i++) {
        if (!programs[side].lanes[i].conn) {
            open_lane(side, i, options);
            return;
        }
    }
}

static void reject(enum side side)
{
    struct program *program = &programs[side];
    if (program->request_count)
        REQUIRE(weft_reject(program->requests[--program->request_count], private_data, 5) == 0);
}

static void disconnect(enum side side)
{
    struct lane *lane = choose_lane(side);
    REQUIRE(!lane->conn || weft_disconnect(lane->conn) == 0);
}

static void close_lane(enum side side)
{
    struct lane *lane = choose_lane(side);
    if (lane->conn)
        lane_close(lane);
}

static void toggle_listener(enum side side)
{
    struct program *program = &programs[side];
    if (program->listener) {
        REQUIRE(weft_listener_close(program->listener) == 0);
        program->listener = NULL;
    } else if (side == LISTENER) {
        REQUIRE(weft_listen(program->queue, ADDRESS, NULL, &program->listener) == 0);
    }
}

static void open_area(weft_context *context, struct area *area, const struct area_kind *kind)
{
    const weft_region_options *options = OPTIONS(region, .domain = kind->domain);
    weft_region_info info = { .size = sizeof info };
    if (kind == &area_kinds[ALLOCATED_AREA]) {
        weft_region_allocate(context, kind->length, kind->rights, options, &area->region);
    } else {
        area->memory = block_lend(kind->length, kind->use);
        if (!area->memory.data)
            return;
        weft_region_register(context, area->memory.data, kind->length, kind->rights, options,
                             &area->region);
    }
    REQUIRE(weft_region_query(area->region, &info) == 0);
    area->remote = info.remote;
}

static void close_area(struct area *area)
{
    REQUIRE(!area->region || weft_region_close(area->region) == 0);
    area->region = NULL;
    block_take_back(&area->memory);
}

void program_toggle_area(enum side side, size_t area)
{
    struct program *program = &programs[side];
    program->newest_area = area >= ALLOCATED_AREA ? area : 0;
    if (program->areas[area].region)
        close_area(&program->areas[area]);
    else
        open_area(program->context, &program->areas[area], &area_kinds[area]);
}

static void toggle_some_area(enum side side)
{
    program_toggle_area(side, choose(COUNT_OF(area_kinds)));
}

static void prepare_to_sleep(enum side side)
{
    REQUIRE(weft_queue_arm(programs[side].queue) == 0);
}

static void place_waiting_messages(enum side side)
{
    REQUIRE(weft_pool_post(programs[side].pools[PLACING_LANE], NULL, 0) == 0);
}

void manage(enum side side)
{
    static step *const calls[] = { open_some_lane,   open_some_lane,
                                   reject,           disconnect,
                                   close_lane,       toggle_listener,
                                   toggle_some_area, toggle_some_area,
                                   prepare_to_sleep, place_waiting_messages };
    CHOOSE_FROM(calls)(side);
}

/* ---- Beginning and end ---- */

static void open_program(enum side side, weft_options options)
{
    struct program *program = &programs[side];
    *program = (struct program){ 0 };
    options.waiting_bytes = features.waiting_bytes;
    REQUIRE(weft_open(&options, &program->context, &program->queue) == 0);
    const weft_pool_options *lending =
        program == &programs[LISTENER]
            ? OPTIONS(pool, .lend_size = 256, .lend_count = 2)
            : OPTIONS(pool, .lend_size = 256, .lend_total = 2 * KIB, .lend_share = 2 * KIB);
    REQUIRE(weft_pool_open(program->context, lending, &program->pools[LENDING_LANE]) == 0);
    REQUIRE(weft_pool_open(program->context, OPTIONS(pool, .place = lane_place),
                           &program->pools[PLACING_LANE]) == 0);
}

void programs_open(const weft_options *dialler, const weft_options *listener)
{
    world_begin();
    features = choose_features();
    wire_version = choose(4) == 1 ? WIRE_OLDEST_VERSION : WIRE_VERSION;
    open_program(DIALLER, *dialler);
    open_program(LISTENER, *listener);
    toggle_listener(LISTENER);
    open_lane(DIALLER, 0, OPTIONS(connect, .length = 0));
}

static void furnish(enum side side)
{
    struct block memory = block_lend(FIRST_RECEIVE, USE_WRITE);
    weft_buffer buffer = { .data = memory.data, .length = memory.length };
    lane_post(&programs[side].lanes[0],
              &(weft_op){ .type = WEFT_RECV, .buffers = &buffer, .count = 1 }, memory);
    for (size_t area = 0; area < ALLOCATED_AREA; area++)
        program_toggle_area(side, area);
}

void programs_connect(const char *transport)
{
    const weft_options options = { .size = sizeof options, .transports = transport };
    programs_open(&options, &options);
    for (int round = 0; !programs[DIALLER].lanes[FIRST_LANES - 1].connected; round++) {
        REQUIRE(round < MAX_ROUNDS);
        serve(LISTENER);
        for (size_t i = 0; i < FIRST_LANES; i++) {
            open_lane(DIALLER, i, OPTIONS(connect, .length = 0));
            open_lane(LISTENER, i, OPTIONS(connect, .length = 0));
        }
        serve(DIALLER);
    }
    furnish(DIALLER);
    furnish(LISTENER);
}

/* True once nothing is left to end. */
static bool disconnect_all(enum side side)
{
    bool over = true;
    for (struct lane *lane = programs[side].lanes; lane < programs[side].lanes + LANES; lane++) {
        REQUIRE(!lane->conn || weft_disconnect(lane->conn) == 0);
        over &= !lane->conn || lane_is_over(lane);
    }
    serve(side);
    return over;
}

static void close_program(struct program *program)
{
    for (struct lane *lane = program->lanes; lane < program->lanes + LANES; lane++)
        if (lane->conn)
            lane_close(lane);
    for (size_t area = 0; area < COUNT_OF(area_kinds); area++)
        close_area(&program->areas[area]);
    REQUIRE(weft_close(program->context) == 0);
}

/* A close continues while it makes progress, so after SHARED_ROUNDS the peer stops polling. */
static void come_to_an_end(enum side side)
{
    for (int round = 0; !disconnect_all(side); round++) {
        REQUIRE(round < MAX_ROUNDS);
        if (round < SHARED_ROUNDS)
            disconnect_all(other(side));
        world_advance(DEFAULT_CLOSE_TIMEOUT / 3);
    }
}

void programs_close(void)
{
    come_to_an_end(DIALLER);
    come_to_an_end(LISTENER);
    close_program(&programs[DIALLER]);
    close_program(&programs[LISTENER]);
    world_end();
}
