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

#include "expect.h"

#define ALLOW_ALL (WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC)

/* Not 65534: unmapped users of other namespaces appear as that id, so it gets no direct access. */
#define ORDINARY_ID 65533

/* Picks a size, a count or a time. Tests of verbs run in an emulated guest, and get the second. */
#define SCALED(full, emulated) (on_adapter() ? (emulated) : (full))

/* More than a connection's window and the pipe under it can hold. */
#define BULK SCALED(16 * MIB, MIB)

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

/* Two processes. The server listens at me.address. */
#define PAIR_TEST(function) PLANNED_TEST(function, "", .connected = false)

/* Two processes, joined by me.conn. */
#define CONNECTED_TEST(function) PLANNED_TEST(function, "", .connected = true)

/* Two connected tests: share() registers its region in one, and allocates it in the other. */
#define REGION_TESTS(function)                                                                     \
    PLANNED_TEST(function, "/registered", .connected = true),                                      \
        PLANNED_TEST(function, "/allocated", .connected = true, .allocated = true)

/* A connected test in which share() allocates its region, which allows direct access. */
#define ALLOCATED_TEST(function) PLANNED_TEST(function, "", .connected = true, .allocated = true)

/* Two connected tests, one with each side as the child, which its parent can stop or kill. */
#define VICTIM_TESTS(function)                                                                     \
    PLANNED_TEST(function, "/server", .connected = true),                                          \
        PLANNED_TEST(function, "/client", .connected = true, .server_is_parent = true)

/* Runs a group that only links can pass. Over verbs, each test is skipped with `why`. */
#define run_link_tests(tests, why) run_tests_of_links(#tests, tests, COUNT_OF(tests), why)
int run_tests_of_links(const char *group, struct CMUnitTest *tests, size_t count, const char *why);

/* ---- This process's side ---- */

/*
 * Each process of a test has its own `me`. side_split(), side_open() and side_listen() fill it in,
 * in that order, and side_finish() closes what it holds. It has no lock: only the main thread
 * changes it.
 */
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

/* own_host() with port 0. */
const char *any_port(void);

/* The status of a refused access on this transport. An adapter reports only WEFT_E_ACCESS. */
int refused_as(int status);

/* The final status when the peer dies or aborts. An adapter sees either as a disconnect. */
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

/* Steps on the side channel. They make no call of Weft, so await() makes no progress. */
void tell(const char *step);
void await(const char *step);
void meet(const char *step);

/*
 * Under TSan, takes and releases the context's lock. TSan cannot see that the other process orders
 * this thread with the background thread, and would report a race.
 */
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

/* Waits until `count` operations of the peer wait for a receive. An adapter always reports 0. */
void await_waiting(weft_conn *conn, uint64_t count);

/* Opens a plain TCP socket, bound to a free port of own_host(). */
int bind_own_port(char address[WEFT_ADDRESS_SIZE]);

/* As bind_own_port(), and listens with a backlog of 1. */
int listen_on_own_port(char address[WEFT_ADDRESS_SIZE]);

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

/* Both sides call it, to publish a new area. On return, any direct access has begun. */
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

/* Runs until each side has switched between sleeping and spinning, which exercises the fences. */
void play_ping_pong(void);

/* A transfer whose last `width` bytes are an aligned flag. */
struct flagged {
    uint32_t type; /* WEFT_WRITE or WEFT_SEND */
    size_t length, width;
    size_t source_cut, receive_cut; /* the final bytes that are in a second buffer */
};

/* Both sides call it. The server spins on the flag in `area`, which must land last and whole. */
void spin_on_flag(const struct area *area, struct flagged transfer);

/* ---- Expectations: those of expect.h, on me.queue ---- */

#define expect(type, status) expect_on(me.queue, type, status)
#define expect_op(type, id, status) check_id(expect(type, status), id, HERE)
#define expect_quiet() expect_quiet_on(me.queue)

#endif
