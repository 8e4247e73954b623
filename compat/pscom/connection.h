/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets, connections and buffered messages, and the internal functions that work on them. */
#ifndef PSCOM_CONNECTION_H
#define PSCOM_CONNECTION_H

#include "request.h"

/*
 * The library's side of a pscom_socket_t. It is in library.sockets from pscom_open_socket() until
 * pscom_close_socket(), which frees it once its connections have closed or become orphans. All
 * access is under the lock.
 */
struct sock {
    TAILQ_ENTRY(sock) link;
    struct connections connections;
    struct recv_queue recv_queue;
    LIST_HEAD(, PSCOM_group) groups;
    weft_listener *listener;
    bool accepting; /* accepts DIRECT connections; on-demand ones need only `listener` */
    bool intra_job;
    uint64_t types;        /* the connection types allowed, as TYPE_BIT()s */
    pscom_socket_t public; /* last: the user's bytes extend it */
};

/*
 * A message that the library buffers, because no receive took it as it arrived. It belongs to its
 * connection, under the lock, and is freed when a receive has its data or the connection drops it.
 * Its states, in order, any of which may be skipped:
 *
 * Staged: Weft is writing the first part, and matching has not been tried.
 *
 * Parked: the first part has arrived, and matching waits until a receive or probe is posted.
 *
 * Unexpected: no receive matched, so the message is queued for later receives and probes.
 */
struct message {
    TAILQ_ENTRY(message) link;         /* in the connection's `input.parked` or `unexpected` */
    TAILQ_ENTRY(message) arrival_link; /* in library.unexpected */
    STAILQ_ENTRY(message) arriving_link;
    struct connection *con;
    void *data;  /* follows the xheader; if `split`, a separate allocation or null */
    size_t size; /* of this struct's allocation */
    bool split;
    bool complete;                   /* no more data will arrive */
    bool queued;                     /* in the unexpected queues */
    struct request *matched_request; /* a receive that matched while the data were in flight */
    pscom_header_net_t header;       /* last: the xheader extends it. Programs keep its address. */
};

enum { BOUNCE_BUFFERS = 2 };

/* The receive buffers of a connection that may use an RDMA adapter; see bounce.c. */
struct bounce {
    unsigned posted, next;
    bool filler_expected; /* the next buffer to complete holds a split message's filler */
    void *scratch;        /* receives data that are discarded */
    /* Untouched pages cost nothing, so each buffer has room for the longest xheader. */
    char buffers[BOUNCE_BUFFERS][MAX_FIRST_PART];
};

/* Where the bytes of a Weft message have been placed. Serves as the id of its completion. */
enum destination {
    TO_REQUEST,     /* the oldest receive in `input.matched` */
    TO_UNEXPECTED,  /* the oldest message in `input.arriving`, which matched no receive */
    TO_STAGED,      /* the oldest message in `input.arriving`, which is still to be matched */
    TO_DATA_BUFFER, /* the buffer for the data of the current split message */
    DROPPED,        /* nothing is left to do, as for a filler */
    DROPPED_MALFORMED,
    DROPPED_NO_MEMORY,
};

/* Like a socket buffer, parking lets a peer's last messages be received after the peer has died. */
enum { MAX_PARKED_BYTES = 256 * 1024 };

/*
 * A connection's receive state. As in pscom, messages are matched only while a receive or probe is
 * waiting. Until then they are parked. Beyond MAX_PARKED_BYTES they stay in Weft, whose flow
 * control stops the sender.
 */
struct input {
    struct bounce *bounce; /* null if the connection uses library.pool */

    /* Weft is writing to these receives and messages. Each list completes in order. */
    struct requests matched;
    STAILQ_HEAD(, message) arriving;
    size_t staged_bytes; /* size of the staged messages; no message may overtake them */

    struct messages parked;
    size_t parked_bytes;
    bool blocked;   /* the connection is in library.blocked */
    bool throttled; /* a message waits in Weft because too much is parked */

    /* The data of the current split message go to `request` or `message`, or are discarded. */
    enum { DATA_NONE, DATA_NEEDS_BUFFER, DATA_IN_FLIGHT } data_state;
    size_t length;
    struct request *request;
    struct message *message;

    /* Weft's place callback uses these on any thread, with Weft's lock but not the library's. */
    size_t unplaced_length; /* length of split data that are not placed yet, or 0 */
    weft_buffer data_buffer;
    bool has_data_buffer; /* atomic */
};

enum phase {
    PHASE_NEW,
    PHASE_IDLE, /* on demand, and not dialled yet */
    PHASE_DIALLING,
    PHASE_OPEN,
    PHASE_LOST, /* the peer has gone, but its parked messages can still be received */
    PHASE_ENDED,
};

/*
 * The library's side of a pscom_connection_t. All access is under the lock.
 *
 * pscom_open_connection() or an incoming connection request creates it, in its socket's list. It
 * moves through the phases in order, and may skip some; only a failed DIRECT dial goes back, to
 * PHASE_NEW. It is retired when it has both ended and been released by the program, in either
 * order. Retiring drops the program's reference, and the last reference frees it.
 */
struct connection {
    TAILQ_ENTRY(connection) link;
    TAILQ_ENTRY(connection) blocked_link;
    weft_conn *conn; /* set while dialling or open; null for a loopback connection */
    enum phase phase;
    bool on_demand;
    bool released;        /* the program has closed it */
    bool peer_allows_raw; /* the peer's PSP_RAW_RMA */
    uint32_t id;
    unsigned refs;     /* the program's, plus one per call in progress that waits on it */
    uint64_t types;    /* the connection types that a dial may use */
    pscom_err_t error; /* why it ended */
    pscom_op_t failed_operation;
    int error_number; /* for PSCOM_ERR_STDERROR */

    struct requests backlog;           /* sends not yet posted to Weft */
    struct requests sending;           /* sends posted to Weft, oldest first */
    struct requests awaiting_response; /* RMA operations, oldest first */
    bool sending_bulk; /* the newest of `sending` is long enough to hold back the backlog */
    bool send_task_queued;

    struct recv_queue recv_queue;
    struct messages unexpected;
    struct input input;

    struct task accept_task, send_task, error_task, release_task;
    pscom_connection_t public; /* last: the user's bytes extend it */
};

static inline struct sock *sock_of(pscom_socket_t *public)
{
    return public ? OWNER_OF(public, struct sock, public) : NULL;
}

static inline struct connection *connection_of(pscom_connection_t *public)
{
    return public ? OWNER_OF(public, struct connection, public) : NULL;
}

/* Whether a message may still come for a receive. */
static inline bool connection_can_receive(const struct connection *con)
{
    return con->phase != PHASE_NEW && con->phase != PHASE_ENDED && !con->released;
}

/* This end's identity, as the peer sees it. Needs no lock. */
static inline pscom_con_info_t connection_local_info(const struct connection *con)
{
    pscom_con_info_t info = { 0 };

    if (con->public.socket)
        info = con->public.socket->local_con_info;
    info.id = (void *)(uintptr_t)con->id;
    return info;
}

/* The INTRA_JOB socket, or null. */
static inline struct sock *intra_job_socket(void)
{
    struct sock *sock = TAILQ_FIRST(&library.sockets);
    while (sock && !sock->intra_job)
        sock = TAILQ_NEXT(sock, link);
    return sock;
}

/* Whether so much is buffered that further messages must stay in Weft. */
static inline bool input_is_full(const struct input *input)
{
    return input->parked_bytes + input->staged_bytes >= MAX_PARKED_BYTES;
}

/* Whether an unexpected split message has no buffer for its data yet. */
static inline bool input_lacks_buffer(const struct input *input)
{
    return input->data_state == DATA_NEEDS_BUFFER && input->message && input->message->queued;
}

/* ---- message.c ---- */

/* Copies the header, and leaves room for the xheader and, unless `split`, for the data. */
NOINLINE struct message *message_allocate(struct connection *con, const pscom_header_net_t *header,
                                          bool split);
void message_destroy(struct message *message);

/*
 * Call when a message's data have arrived, or never will. Completes the receive that matched
 * meanwhile, if any. Frees the message unless it has arrived and is queued as unexpected.
 */
void message_end(struct message *message, bool arrived);

/* Completes the receive or message that the data of the current split message were for. */
void split_data_end(struct connection *con, bool arrived);

void unexpected_append(struct message *message);
void unexpected_remove(struct message *message);

/* Removes the oldest message from `input->arriving`, which must not be empty. */
struct message *arriving_pop(struct input *input);

void parked_append(struct message *message);
void parked_remove(struct message *message);

/* Frees the parked messages. True if the last was split, so that its data are still to come. */
bool parked_drop_all(struct connection *con);

/* Keeps the connection in library.blocked while it has parked messages, or data without a buffer.
 */
void blocked_update(struct connection *con);

/* ---- connection.c ---- */

/* Null if out of memory. */
struct connection *connection_create(struct sock *sock);

/* Closes the Weft connection, if there is one, and fails the receives in flight. */
void connection_detach(struct connection *con);

/* Queues the socket's con_accept callback. */
void connection_report_accept(struct connection *con);

/* Ends the connection at once: fails all its requests, and queues con_error unless released. */
COLD void connection_end(struct connection *con, pscom_op_t operation, pscom_err_t error);

/* Logs `why`, and ends the connection with an I/O error. For when a message would be lost. */
COLD void connection_break(struct connection *con, const char *why);

/* Enters PHASE_LOST after Weft has closed the connection with `status`, and fails the sends. */
COLD void connection_mark_lost(struct connection *con, int status);

/*
 * Unlinks a connection that has ended and been released. The program's reference is dropped in a
 * task, so that the callbacks of the last requests can still use the connection.
 */
void connection_retire(struct connection *con);

/* Drops a reference. The last one frees the connection. */
void connection_unref(struct connection *con);

/* ---- match.c ---- */

/*
 * Whether to match the connection's messages now: a receive, probe or RMA operation is waiting for
 * a message, or PSP_UNEXPECTED_RECEIVES is set.
 */
bool match_is_wanted(struct connection *con);

/*
 * Finds the receive for a message: the request that default_recv returns, or else the oldest posted
 * receive that accepts the message, which is dequeued. Null if there is none.
 */
struct request *match_find_receive(struct connection *con, pscom_header_net_t *header);

/* The oldest unexpected message that a receive or probe accepts, or null. It stays queued. */
struct message *match_find_unexpected(struct request *request);

/* ---- placement.c ---- */

/* Opens library.pool if there is none. Returns a weft_status. */
int placement_open_pool(void);

/* Makes Weft call the place callback again for the messages that are waiting. */
NOINLINE void placement_retry(void);

/*
 * Chooses the buffers for a first part, and sets `part->id` to its enum destination. Returns the
 * number of buffers, or WEFT_E_AGAIN if the part must wait; never the latter with bounce buffers.
 */
int placement_first_part(struct connection *con, weft_placement *part);

/* ---- bounce.c ---- */

/* Allocates the bounce buffers, which connection_detach() frees. Returns a weft_status. */
int bounce_start(struct connection *con);

/* Posts the free bounce buffers, unless the input is full or split data must be posted first. */
NOINLINE void bounce_refill(struct connection *con);

/* Posts the receive for the data of the current split message. */
void bounce_post_data(struct connection *con, void *data, size_t room);

/* Handles a completed receive: copies a first part into place. Returns where the bytes are. */
enum destination bounce_unpack(struct connection *con, const weft_event *event);

/* ---- input.c ---- */

/* Lets further messages arrive, if the input has room for them. */
void input_resume(struct connection *con);

/*
 * Gives a message to its receive. With a null `data` the message is split: Weft gets the receive's
 * buffer, and the receive completes when the data have arrived.
 */
void input_deliver(struct request *request, struct connection *con,
                   const pscom_header_net_t *header, const void *data);

/* Receives a message that a loopback connection has sent. */
void input_loop_back(struct connection *con, pscom_header_net_t *header, const void *data);

/* Matches parked messages while match_is_wanted(). Ends a lost connection after its last one. */
NOINLINE void input_unpark(struct connection *con);

/* If the connection is blocked, makes the next progress call input_retry_blocked(). */
void input_schedule_retry(struct connection *con);

/* On each blocked connection, allocates the buffer for unexpected data, or else unparks. */
void input_retry_blocked(void);

/* Both drop messages that no receive has taken, and discard split data that are still to come. */
void input_drop_parked(struct connection *con);
void input_drop_unexpected(struct connection *con);

/* The handlers of WEFT_RECV, and of WEFT_CLOSED on an open connection. */
void input_on_receive(struct connection *con, const weft_event *event);
COLD void input_on_closed(struct connection *con, int status);

/* ---- dial.c ---- */

/*
 * Gives the connection a new Weft connection, and closes any previous one. It receives through
 * bounce buffers if `may_use_adapter`, and through library.pool otherwise. Returns a weft_status.
 */
int connection_attach(struct connection *con, bool may_use_adapter);

/* Starts connecting to `remote_con_info`. May call dial_fail() before it returns. */
COLD void dial_start(struct connection *con);

/* One attempt of a dial, with the transports that `con->types` allows. */
void dial_attempt(struct connection *con);

/*
 * Ends an on-demand connection whose dial has failed. A DIRECT connection returns to PHASE_NEW
 * instead, so that pscom_connect() can report the error and be called again.
 */
void dial_fail(struct connection *con, int status, const char *reason);

/* ---- send.c ---- */

/* Sends the request's message on its connection. The request always completes, if only in error. */
void send_post(struct request *request, enum message_type type);

/* Posts as much of the backlog as can go now. Then disconnects, if released and nothing is left. */
void send_backlog(struct connection *con);

void send_on_completion(struct connection *con, const weft_event *event);

/* ---- target.c ---- */

/*
 * Checks an incoming RMA operation, and returns the internal request that receives and then serves
 * it. On failure, breaks the connection and returns null.
 */
NOINLINE struct request *target_accept(struct connection *con, const pscom_header_net_t *header);

/* ---- disconnect.c ---- */

/* Closes a connection for the program. It stays in its socket's list until it has ended. */
void connection_release(struct connection *con);

/* Moves a new or ended connection from its closing socket to library.orphans. */
void connection_orphan(struct connection *con);

/* ---- handshake.c ---- */

/* Enters PHASE_OPEN, and starts receiving and sending. `how` begins the log line. */
void handshake_establish(struct connection *con, pscom_con_type_t type, const char *how);

/* The handlers of WEFT_REQUEST, of WEFT_CONNECTED, and of WEFT_CLOSED during a dial. */
COLD void handshake_on_request(const weft_event *event);
COLD void handshake_on_connected(struct connection *con, const weft_event *event);
COLD void handshake_on_failure(struct connection *con, const weft_event *event);

/*
 * Accepts the pending connection requests that can be accepted now, and rejects those that have
 * timed out. Returns the time until the next deadline, or WEFT_FOREVER.
 */
int64_t handshake_retry_pending(void);

/* Rejects all pending connection requests for the socket. */
void handshake_reject_pending(struct sock *sock);

/* ---- receive.c ---- */

/* Posts a receive for messages of `type`. An unexpected message may complete it at once. */
void receive_post(struct request *request, enum message_type type);

/* ---- group.c ---- */

/* Detaches the groups from a socket that is being freed. The program may still close them. */
void group_detach_all(struct sock *sock);

/* ---- listen.c ---- */

/* Closes the socket's listener, if any, and rejects its pending connection requests. */
void listen_close(struct sock *sock);

/* ---- shutdown.c ---- */

/* The atexit() handler: closes all sockets and the Weft context. Takes the lock itself. */
void shutdown_at_exit(void);

#endif
