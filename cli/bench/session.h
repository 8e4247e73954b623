/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A session: one test at one size, on one connection. The client and the server share this code.
 *
 * The client's private data is a session_request, and the server accepts with a session_offer. Then
 * come rounds, framed by 8-byte control messages:
 *
 *     client                        server
 *     the count of operations  ->                 (0 ends the session)
 *                              <-   0: ready
 *     test->drive, timed       <->  test->serve
 *     0: finished              ->
 *                              <-   the verdict: 0, or 1 + the offset of the first wrong byte
 *
 * Numbers are little-endian, as are all hosts that Weft runs on.
 *
 * Functions here and in tests.c return a negative number on failure, with the cause in the
 * session's `error`.
 */
#ifndef WEFT_BENCH_SESSION_H
#define WEFT_BENCH_SESSION_H

#include "../cli.h"

#include <stddef.h>
#include <string.h>

#define SESSION_MAGIC "weft bench 1"

enum {
    MAX_SIZE = 1 << 30,
    MAX_WINDOW = 1024,        /* a connection's default depth, and the most that 0.1.0 serves */
    MAX_WIDE_WINDOW = 16384,  /* the limit when the client widens it for a long path */
    WINDOW_MEMORY = 32 << 20, /* for payloads in flight, unless two operations are larger */
    EVENT_BATCH = 64,
    CACHE_LINE = 64,
    MAX_REASON = 148, /* the private data that verbs carries on a reject */
};

/* Release 0.1.0 neither sends nor reads flags: it treats their byte as the end of `test`. */
enum request_flags {
    TOUCH = 1 << 0,
    SINGLE_RECEIVES = 1 << 1,
    WHOLE_OFFER = 1 << 2,  /* the client accepts the offer's fields added since 0.1.0 */
    PLAIN_SOCKET = 1 << 3, /* the operations cross a TCP socket of their own */
};

/*
 * The client's private data. It is exactly 56 bytes, the most that verbs carries on a connect, so
 * verbs adds no padding.
 */
struct session_request {
    char magic[16];
    char test[15];
    uint8_t flags; /* enum request_flags */
    uint64_t size;
    uint32_t window;
    int32_t cpu; /* where the client runs */
    uint32_t verify;
    uint32_t registered;
};

/*
 * The server's private data on an accept. A reject carries its reason as text instead. Verbs may
 * pad either with zeroes.
 */
struct session_offer {
    weft_remote remote;
    uint64_t shares_cpu;
    /* These fields are sent only if the client set WHOLE_OFFER, and never by release 0.1.0. */
    uint32_t max_window;
    uint32_t port;  /* of the plain socket */
    uint64_t token; /* the first bytes that the client sends on the plain socket */
};

enum { SHORT_OFFER = offsetof(struct session_offer, max_window) };

/* Which way a test's data moves. */
enum flow { TO_SERVER = 1 << 0, TO_CLIENT = 1 << 1 };

enum measure { HALF_ROUND_TRIP, LATENCY, MILLIONS_PER_SECOND, BANDWIDTH, PER_SECOND };

struct session;

struct test {
    const char *name;
    enum measure measure;
    uint32_t flows;  /* enum flow */
    uint32_t rights; /* of the server's region; 0 if it needs none */
    uint32_t window; /* the default for small sizes */
    uint64_t default_size, min_size, max_size;
    /*
     * The client's part: `count` operations, on the slots from `first`. Returns once all have taken
     * effect. A latency test may get its round in several calls; for others `first` is 0.
     */
    int (*drive)(struct session *session, uint64_t first, uint64_t count);
    /* The server's part in a round of `count`. If null, the server only polls. */
    int (*serve)(struct session *session, uint64_t count);
};

static inline bool is_latency(const struct test *test)
{
    return test->measure == HALF_ROUND_TRIP || test->measure == LATENCY;
}

/* All tests. The last entry has a null name. */
extern const struct test tests[];

/* Finds a test by name, ignoring letter case. Returns null if there is none. */
const struct test *test_find(const char *name);

/* The parameters of a session: a test, a size and the options. */
struct trial {
    const struct test *test;
    size_t size;
    uint32_t window; /* operations in flight */
    bool may_widen;  /* --window was not given, so the window may grow */
    bool plain;      /* on a plain socket, in place of Weft */
    bool verify;
    bool touch;      /* each payload is written before its operation, and read after it */
    bool batch;      /* a stream's receives are posted many to a call */
    bool registered; /* the server's region is registered, not allocated */
};

/*
 * One side's state, from session_open() to session_close(). Only the thread that opened a session
 * uses it, so there is no lock.
 */
struct session {
    struct trial trial;
    struct test plain_test; /* what `trial.test` points to, if the trial is plain */
    enum flow outward;      /* TO_SERVER at the client, TO_CLIENT at the server */
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    int socket;           /* for a plain trial; -1 until there is one */
    const char *address;  /* client only: the listener's address */
    weft_queue *requests; /* server only: the listener's queue */
    weft_remote remote;   /* the server's region */
    bool shares_cpu;      /* both sides run on one CPU, so empty polls must yield */

    /*
     * The send and receive buffers. In the remote region, operation i of a round uses the offset
     * `stride` * i. The stride is 0 unless bytes are verified; then a round has at most `max_round`
     * operations.
     */
    unsigned char *out, *in;
    size_t stride;
    uint64_t max_round;
    /* Payloads that are touched need a local slot for each operation in flight; see slot_of(). */
    size_t local_stride;
    uint64_t slot_mask;
    size_t mapped; /* bytes at `out`, unless a region owns them */
    weft_region *region;

    uint64_t rounds;
    uint64_t round_trip_ns; /* client only: the shortest so far */
    uint64_t additions;     /* fetch-adds so far: the next expected old value */
    uint64_t word;          /* the receive buffer for control messages */
    char error[2 * WEFT_TEXT_SIZE];
};

/* Detects a stalled peer during one wait; see session_idle(). Starts zeroed. */
struct stall_timer {
    uint64_t polls;
    uint64_t since;
};

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The offset, from `out` or `in`, of the buffer of a round's operation. */
static inline size_t slot_of(const struct session *session, uint64_t index)
{
    return (index & session->slot_mask) * session->local_stride;
}

/*
 * Returns the send buffer of an operation, after writing to each of its cache lines if the trial
 * touches payloads. Slots are whole cache lines, so the last store stays in bounds.
 */
static inline void *write_payload(const struct session *session, uint64_t index)
{
    unsigned char *data = session->out + slot_of(session, index);
    size_t length = session->trial.touch ? session->trial.size : 0;
    for (size_t at = 0; at < length; at += CACHE_LINE)
        memcpy(data + at, &index, sizeof index);
    return data;
}

static inline void *incoming_slot(const struct session *session, uint64_t index)
{
    return session->in + slot_of(session, index);
}

static inline void read_payload(const struct session *session, const volatile unsigned char *data)
{
    size_t length = session->trial.touch ? session->trial.size : 0;
    for (size_t at = 0; at < length; at += CACHE_LINE)
        (void)data[at];
}

/* Whether the private data has `length` bytes, or those and the zeroes that verbs adds. */
bool session_data_has_length(const weft_event *event, size_t length);

/* Makes the queue, the connection and the buffers. Set `trial`, `outward` and `context` first. */
int session_open(struct session *session);

/* Undoes session_open(), even one that failed. */
void session_close(struct session *session);

/* These three set the error and return -1. */
int session_fail(struct session *session, const char *format, ...) PRINTF_LIKE(2, 3);
int session_fail_call(struct session *session, int status); /* what a Weft call just returned */
int session_fail_event(struct session *session, const weft_event *event);

/* Call after each empty poll. Fails once the peer has stalled. */
int session_idle(struct session *session, struct stall_timer *stall_timer);

/* Spins until there are events, takes up to `max` and returns their number. */
int session_poll(struct session *session, weft_event *events, int max);

/* Fails unless the event is a success of that type and length. */
static inline int session_check(struct session *session, const weft_event *event, int type,
                                size_t length)
{
    if (event->status == WEFT_OK && event->type == type && event->length == length)
        return 0;
    return session_fail_event(session, event);
}

/* Waits for one event, and applies session_check() to it. */
int session_expect(struct session *session, int type, size_t length);

int session_send_control(struct session *session, uint64_t word);
int session_receive_control(struct session *session, uint64_t *word);

/* Starts a round. If bytes are verified, fills its outgoing slots with this round's pattern. */
void session_begin_round(struct session *session, uint64_t count);

/* 1 + the offset of the first wrong byte in the round's incoming slots, or else 0. */
uint64_t session_find_wrong_byte(const struct session *session, uint64_t count);

/* Fails if `verdict`, from session_find_wrong_byte() at `side`, is not 0. */
int session_check_verdict(struct session *session, uint64_t verdict, const char *side);

/* ---- plain.c ---- */

/* Whether a socket has a counterpart of the test. */
static inline bool plain_can_run(const struct test *test)
{
    return test->measure != PER_SECOND;
}

/* Turns the session's trial into its counterpart on a plain socket. */
void plain_adapt(struct session *session);

/*
 * Set up the plain socket. The server listens at the host of its address `local`, puts the port in
 * the offer, and then accepts. The client connects to that port at the host of `peer`.
 */
int plain_listen(struct session *session, const char *local, struct session_offer *offer);
int plain_accept(struct session *session, const struct session_offer *offer);
int plain_connect(struct session *session, const char *peer, const struct session_offer *offer);

#endif
