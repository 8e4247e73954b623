/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets and connections, and what the files that work on them offer each other. */
#ifndef PSCOM_CONNECTION_H
#define PSCOM_CONNECTION_H

#include "request.h"

struct sock {
    TAILQ_ENTRY(sock) link;
    struct connections connections;
    struct audience audience;
    LIST_HEAD(, PSCOM_group) groups;
    weft_listener *listener;
    bool accepting; /* direct connections; those on demand need only the listener */
    bool intra_job;
    uint64_t types;        /* that its connections may have, as TYPE_BIT()s */
    pscom_socket_t public; /* last: the user's bytes extend it */
};

/* A message in memory of the library, because no receive took it as it arrived. */
struct message {
    TAILQ_ENTRY(message) link;         /* among its connection's parked or unexpected ones */
    TAILQ_ENTRY(message) arrival_link; /* among all unexpected ones */
    STAILQ_ENTRY(message) arriving_link;
    struct connection *con;
    void *data;  /* behind the xheader; of a split message, allocated, or null so far */
    size_t size; /* of its allocation */
    bool split;
    bool complete;             /* its data are all there */
    bool queued;               /* as unexpected */
    struct request *taker;     /* took it while its data were on their way into `data` */
    pscom_header_net_t header; /* last: the xheader extends it. Programs keep its address. */
};

/*
 * As pscom does, a connection matches messages only while somebody waits for one; until then they
 * are parked, and beyond a limit they stay with Weft, which holds up the sender.
 */
struct input {
    struct inboxes *inboxes; /* null if the connection uses library.pool */

    /* Weft has these buffers, and their events are due in this order. */
    struct requests matched;
    STAILQ_HEAD(, message) arriving;
    size_t undecided_bytes; /* of those that are not matched yet, which none may overtake */

    struct messages parked;
    size_t parked_bytes;
    bool waiting; /* it is in library.waiting */
    bool held_up; /* a message waits in Weft because too much is parked */

    /* The data of a split message. They go to `request`, or to `message`, or nowhere. */
    enum { DATA_NONE, DATA_DUE, DATA_LANDING } stage;
    size_t length;
    struct request *request;
    struct message *message;

    /* Any thread that places uses these, under Weft's lock alone. */
    size_t announced; /* the length of data that have no buffer yet, or 0 */
    weft_buffer target;
    bool has_target; /* atomic */
};

enum phase {
    PHASE_NEW,
    PHASE_IDLE, /* on demand, and not needed yet */
    PHASE_DIALLING,
    PHASE_OPEN,
    PHASE_LOST, /* the peer has gone, but left parked messages */
    PHASE_ENDED,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    TAILQ_ENTRY(connection) waiting_link;
    weft_conn *conn; /* while dialling or open, unless it is a loop */
    enum phase phase;
    bool on_demand;
    bool released;        /* the program has closed it */
    bool peer_allows_raw; /* its PSP_RAW_RMA */
    uint32_t id;
    unsigned holds;    /* the program's, and one for each call that uses it across callbacks */
    uint64_t types;    /* that the dial may give it */
    pscom_err_t error; /* why it ended */
    pscom_op_t failed_operation;
    int error_number; /* for PSCOM_ERR_STDERROR */

    struct requests backlog; /* sends that Weft has not got yet */
    struct requests sending;
    struct requests asking; /* remote operations that await their answers */
    bool sending_bulk;
    bool send_task_due;

    struct audience audience;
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

/* ---- socket.c ---- */

/* The INTRA_JOB socket, or null. */
struct sock *socket_of_job(void);

/* The errno for a weft_status of listening or connecting. */
int socket_errno(int status);

/* ---- connection.c ---- */

struct connection *connection_create(struct sock *sock);

/* How the peer sees this end. Needs no lock. */
pscom_con_info_t connection_local_info(const struct connection *con);

/* Gives it a new Weft connection in place of any that it has. Returns a weft_status. */
int connection_attach(struct connection *con, bool may_use_adapter);
void connection_detach(struct connection *con);

/* `how` is for the log. */
void connection_establish(struct connection *con, pscom_con_type_t type, const char *how);

/* Makes the socket's con_accept run. */
void connection_offer(struct connection *con);

COLD void connection_on_closed(struct connection *con, int status);

/* Ends it at once: every request fails, and con_error runs. */
COLD void connection_end(struct connection *con, pscom_op_t operation, pscom_err_t error);

/* The same, with a line in the log, when the stream of messages cannot go on. */
COLD void connection_break(struct connection *con, const char *why);

/* Closes it for the program. It leaves its socket once it has ended. */
void connection_release(struct connection *con);

/* Takes a connection that is new or has ended from its socket, which is closing. */
void connection_orphan(struct connection *con);

/* Gives up a hold. The last frees it. */
void connection_drop(struct connection *con);

/* ---- handshake.c ---- */

/* It may fail, and end the connection, before it returns. */
COLD void handshake_dial(struct connection *con);

COLD void handshake_on_request(const weft_event *event);
COLD void handshake_on_connected(struct connection *con, const weft_event *event);
COLD void handshake_on_failure(struct connection *con, const weft_event *event);

/*
 * Answers the waiting requests that are wanted now, or have waited too long. Returns the time until
 * the next one will have, or WEFT_FOREVER.
 */
int64_t handshake_review_callers(void);
void handshake_reject_callers(struct sock *sock);

/* ---- send.c ---- */

/* Sends what the request holds on its connection. The request always ends. */
void send_post(struct request *request, enum message_type type);

/* Hands Weft as much of the backlog as is due. */
void send_backlog(struct connection *con);

void send_on_completion(struct connection *con, const weft_event *event);

/* ---- arrival.c ---- */

/* Opens library.pool if there is none. Returns a weft_status. */
int arrival_open_pool(void);

/* Places the messages that wait in Weft, as far as they can be now. */
NOINLINE void arrival_ask_again(void);

/* Answers as a pool's place function does. arrival_end() must follow once the bytes are there. */
int arrival_place_first_part(struct connection *con, weft_placement *part);
void arrival_end(struct connection *con, uint64_t id);

/* Fails what has been placed and has not ended. */
void arrival_stop(struct connection *con);

/* ---- inbox.c ---- */

/* Returns a weft_status. */
int inbox_start(struct connection *con);
void inbox_stop(struct connection *con);

/* Posts the inboxes that are due. */
NOINLINE void inbox_listen(struct connection *con);

void inbox_post_data(struct connection *con, void *data, size_t room);
NOINLINE void inbox_on_receive(struct connection *con, const weft_event *event);

/* ---- input.c ---- */

/* Whether somebody waits for a message that this connection could bring. */
bool input_is_wanted(struct connection *con);

/* Whether further messages must stay with Weft. */
bool input_is_full(const struct input *input);

/* Lets them come if there is room. */
void input_listen(struct connection *con);

void input_on_receive(struct connection *con, const weft_event *event);

/* Passes on or parks a message that no receive has seen yet. */
void input_take(struct connection *con, struct message *message);

/* Passes on a message that the connection has sent to itself. */
void input_loop_back(struct connection *con, pscom_header_net_t *header, const void *data);

/* Has the due data land in `request`, as far as it has room, and then ends it. */
void input_land(struct connection *con, struct request *request);
void input_end_data(struct connection *con, bool arrived);

/* Passes on parked messages while one is awaited. After the last, a lost connection ends. */
NOINLINE void input_unpark(struct connection *con);

/* Has the next progress do that, because somebody has begun to wait. */
void input_wanted(struct connection *con);

/* Unparks on all connections, and finds buffers for unexpected data. */
void input_review_waiting(void);

/* They drop messages that no receive has taken. */
void input_drop_parked(struct connection *con);
void input_drop_unexpected(struct connection *con);

/* Weft has let go of the buffers: drops the messages that were on their way. */
void input_stop(struct connection *con);

/* ---- match.c ---- */

/* A copy of the header, with room for the xheader and, unless it is split, for the data. */
NOINLINE struct message *message_allocate(struct connection *con, const pscom_header_net_t *header,
                                          bool split);
void message_destroy(struct message *message);

/* Its data are all there, or never will be. Frees it unless it stays unexpected. */
void message_end(struct message *message, bool arrived);

void match_queue(struct message *message);
void match_unqueue(struct message *message);

/* Takes the request that gets this message from default_recv or the posted ones; or null. */
struct request *match_arrival(struct connection *con, pscom_header_net_t *header);

/* Gives a request the headers of its message. */
void match_begin(struct request *request, struct connection *con, const pscom_header_net_t *header);

/* Gives it the whole message, whose data are at `data`, or are still due if that is null. */
void match_deliver(struct request *request, struct connection *con,
                   const pscom_header_net_t *header, const void *data);

void match_post(struct request *request, enum message_type type);

/* ---- target.c ---- */

/* The request that takes a message for remote memory; null if it has broken the connection. */
NOINLINE struct request *target_accept(struct connection *con, const pscom_header_net_t *header);

/* ---- region.c ---- */

NOINLINE void region_release(struct request *request);

/* ---- group.c ---- */

/* The program may still close them after their socket. */
void group_detach_all(struct sock *sock);

#endif
