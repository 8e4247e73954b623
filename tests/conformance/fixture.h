/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the conformance tests share. They know weft.h alone, and run over the transport that
 * WEFT_TRANSPORT names.
 *
 * Most tests are one function that runs in two processes at once: the client, which dials and
 * initiates, and the server. Afterwards the fixture checks on both sides that no event is left
 * over, and that closing the context gives back every descriptor and thread.
 */
#ifndef CONFORMANCE_FIXTURE_H
#define CONFORMANCE_FIXTURE_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weft.h>

#include "harness.h"

#define LOOPBACK "127.0.0.1"
#define ALLOW_ALL (WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC)

/* Not "nobody": users of other namespaces look like that one, so it gets no direct access. */
#define ORDINARY_ID 65533

/* A size, a count or a time; and the one for verbs, whose tests run under emulation. */
#define SCALED(full, emulated) (on_adapter() ? (emulated) : (full))

/* More than a connection's window and the pipe under it can hold. */
#define BULK SCALED(16 * MIB, MIB)

/* How long a test watches for something that must not happen. */
#define QUIET_US (20 * MILLISECOND)

/* A pointer to an options struct: OPTIONS(conn, .depth = 4) is a weft_conn_options. */
#define OPTIONS(kind, ...)                                                                         \
    (&(weft_##kind##_options){ .size = sizeof(weft_##kind##_options), __VA_ARGS__ })

/* ---- Kinds of test ---- */

struct plan {
    void (*test)(void);
    bool alone;
    bool connected;
    bool allocated;
    bool server_is_parent;
};
void run_plan(void **state);

#define PLANNED_TEST(function, suffix, ...)                                                        \
    {                                                                                              \
        .name = #function suffix, .test_func = run_plan,                                           \
        .initial_state = &(struct plan){ .test = (function), __VA_ARGS__ },                        \
    }

/* One process, with a context. */
#define SOLO_TEST(function) PLANNED_TEST(function, "", .alone = true)

/* Two, of which the server listens. */
#define PAIR_TEST(function) PLANNED_TEST(function, "", .connected = false)

/* Two, joined by me.conn. */
#define CONNECTED_TEST(function) PLANNED_TEST(function, "", .connected = true)

/* The same, once for each kind of region that share() can make. */
#define REGION_TESTS(function)                                                                     \
    PLANNED_TEST(function, "/registered", .connected = true),                                      \
        PLANNED_TEST(function, "/allocated", .connected = true, .allocated = true)

/* The same, only for the kind that has direct access. */
#define ALLOCATED_TEST(function) PLANNED_TEST(function, "", .connected = true, .allocated = true)

/* The same, once with each side as the child, which its parent can stop or kill. */
#define VICTIM_TESTS(function)                                                                     \
    PLANNED_TEST(function, "/server", .connected = true),                                          \
        PLANNED_TEST(function, "/client", .connected = true, .server_is_parent = true)

/* Runs a group that only links can pass. Over verbs, each is reported as skipped, with `why`. */
#define run_link_tests(tests, why) run_tests_of_links(#tests, tests, COUNT_OF(tests), why)
int run_tests_of_links(const char *group, struct CMUnitTest *tests, size_t count, const char *why);

/* ---- This process's side ---- */

struct side {
    bool is_client;
    bool is_parent;
    bool allocates;
    bool lacks_direct_access; /* even over shm */
    struct peer *peer;        /* null once it is gone */
    weft_context *context;
    weft_queue *queue;
    weft_listener *listener;
    char address[WEFT_ADDRESS_SIZE]; /* the listener's, on both sides */
    weft_conn *conn;
};
extern struct side me;

const char *transport(void);

/* Whether it is verbs. docs/transports.md lists what differs there. */
bool on_adapter(void);

/* Loopback or, for verbs, the address of the RDMA device; and "host:0". */
const char *own_host(void);
const char *any_port(void);

/* The status as this transport gives it: an adapter has one for all refused accesses. */
int refused_as(int status);

/* The final status when the peer dies or aborts. To an adapter, that is a disconnect. */
int lost_as(int status, bool with_work_undone);

/* The fact that weft_describe() gives for me.context; valid until the next call. */
weft_fact fact_about(uint32_t kind, const char *name);

/* The fixture's own steps, for an ISOLATED_TEST that must act between them. */
void side_split(bool server_is_parent); /* returns in both processes */
void side_open(const weft_options *options);
void side_listen(const char *address); /* the server listens, and the client learns where */
void side_finish(void);                /* returns in the parent only */

/* Closes the context before the fixture would. */
void side_close(void);

/* Steps on the side channel. They make no call of Weft, so a side that awaits is asleep. */
void tell(const char *step);
void await(const char *step);
void meet(const char *step);

/* Lets TSan see that this thread and the context's are ordered by the peer. Otherwise nothing. */
void synchronise(void);

void kill_peer(void);

/* Zeroed or patterned memory that outlives the context. For the main thread only. */
uint8_t *scratch(size_t length);
uint8_t *scratch_pattern(size_t length, uint64_t seed);

/* ---- Connections ---- */

weft_conn *new_conn(const weft_conn_options *options);

/* Both sides call these; the client dials me.address, and the server accepts. */
weft_conn *establish(const weft_conn_options *options);
weft_conn *establish_on(weft_queue *queue, const weft_conn_options *options);

/* Both sides call it, to show that a connection on me.queue carries a message each way. */
void exchange_messages(weft_conn *conn);

weft_conn_info conn_info(weft_conn *conn);
weft_listener_info listener_info(weft_listener *listener);

/* Until the peer has `count` operations waiting for a receive; an adapter hides them. */
void await_waiting(weft_conn *conn, uint64_t count);

/* Opens a plain TCP socket, bound to a free port of own_host(). */
int bind_own_port(char address[WEFT_ADDRESS_SIZE]);

/* ---- Regions ---- */

struct area {
    uint8_t *data;       /* on the server */
    weft_region *region; /* on the server */
    weft_remote remote;
};

struct area area_of(weft_region *region);

/* Makes a zeroed region, of the kind that the test runs with. */
struct area area_new(size_t length, uint32_t rights, const weft_region_options *options);

/* Both sides call it: the server describes `region`, and the client learns of it. */
struct area publish(weft_region *region);

/* Both sides call it, to publish a new area. Where direct access applies, it has begun. */
struct area share(size_t length, uint32_t rights);

/* Whether me.conn should reach the areas of this test directly. */
bool expects_direct_access(void);

/* Reads from a region until direct access begins, if it should. */
void warm_up(weft_conn *conn, weft_remote remote);

weft_remote at(weft_remote remote, size_t offset);

/*
 * Both sides call it after side_listen(), to use most of the library on a new me.conn: messages,
 * every kind of access to both kinds of region, and an error.
 */
void work_out(void);

/* Long enough for a side to turn from sleeping to spinning and back, which is what needs fences. */
void play_ping_pong(void);

/* A transfer whose last `width` bytes are an aligned flag. */
struct flagged {
    uint32_t type; /* WEFT_WRITE or WEFT_SEND */
    size_t length, width;
    size_t source_cut, receive_cut; /* so many last bytes lie in a second buffer */
};

/* Both sides call it. The server spins on the flag in `area`, which must land last and whole. */
void spin_on_flag(const struct area *area, struct flagged transfer);

/* ---- Expectations ---- */

#define HERE __FILE__, __LINE__

#define assert_status(call, status) check_status(call, status, #call, HERE)
#define assert_ok(call) assert_status(call, WEFT_OK)

/* The call fails with `status`, and weft_last_error() contains `cause`. */
#define assert_error(call, status, cause)                                                          \
    (assert_status(call, status), assert_contains(weft_last_error(), cause))

/* Posts one operation, given by its fields; BUFFER() gives it one buffer. */
#define TRY_POST(conn, ...) weft_post(conn, &(weft_op){ __VA_ARGS__ }, 1)
#define POST(conn, ...) check_status(TRY_POST(conn, __VA_ARGS__), 1, "weft_post", HERE)
#define BUFFER(...) .buffers = &(weft_buffer){ __VA_ARGS__ }, .count = 1

/* Each waits for the queue's next event, checks it and returns it. The default is me.queue. */
#define next_event(queue) take_event(queue, HERE)
#define expect_on(queue, type, status) check_event(next_event(queue), type, status, HERE)
#define expect(type, status) expect_on(me.queue, type, status)
#define expect_op(type, id, status) check_id(expect(type, status), id, HERE)

#define expect_quiet_on(queue) check_no_event(queue, QUIET_US, HERE)
#define expect_quiet() expect_quiet_on(me.queue)

void check_status(int result, int expected, const char *call, const char *file, int line);
weft_event take_event(weft_queue *queue, const char *file, int line);
/*
 * Takes me.queue's next event by waits of `step_us`, which may be 0, and fails after `limit_us`.
 * What a wait overruns by more than a millisecond is not counted: the thread was then kept off its
 * CPU.
 */
weft_event take_event_within(int64_t limit_us, int64_t step_us, const char *file, int line);
weft_event check_event(weft_event event, int type, int status, const char *file, int line);
weft_event check_id(weft_event event, uint64_t id, const char *file, int line);
void check_no_event(weft_queue *queue, int64_t duration_us, const char *file, int line);

#endif
