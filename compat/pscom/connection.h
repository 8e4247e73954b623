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

/* A message that has arrived, and that no receive has taken yet. */
struct message {
    TAILQ_ENTRY(message) link;         /* among its connection's parked or unexpected ones */
    TAILQ_ENTRY(message) arrival_link; /* among all unexpected ones */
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
 * Messages arrive in two inboxes by turns, so one can be posted again after the program has
 * replied. As pscom does, a connection matches messages only while somebody waits for one; until
 * then they are parked, and beyond a limit they stay with Weft, which holds up the sender.
 */
struct input {
    char *inboxes;   /* each begins with room for the header, which is rebuilt there */
    unsigned posted; /* inboxes */
    bool second_is_next;
    bool filler_due;
    struct messages parked;
    size_t parked_bytes;
    bool waiting; /* it is in library.waiting */

    /* The data of a split message. They go to `request`, or to `message`, or nowhere. */
    enum { DATA_NONE, DATA_DUE, DATA_LANDING } stage;
    size_t length;
    struct request *request;
    struct message *message;
    void *scratch; /* takes what is dropped */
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

    struct audience audience;
    struct messages unexpected;
    struct input input;

    struct task accept_task, error_task, release_task;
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
int connection_attach(struct connection *con);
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

/* Answers the waiting requests that are wanted now, or have waited too long. */
void handshake_review_callers(void);
void handshake_reject_callers(struct sock *sock);

/* ---- send.c ---- */

/* Sends what the request holds on its connection. The request always ends. */
void send_post(struct request *request, enum message_type type);

/* Hands Weft as much of the backlog as is due. */
void send_backlog(struct connection *con);

void send_on_completion(struct connection *con, const weft_event *event);

/* ---- input.c ---- */

/* Allocates the inboxes. False if memory is short. */
bool input_start(struct connection *con);

/* Posts the inboxes that are due. */
void input_listen(struct connection *con);

/* Does that for library.to_refill. */
void input_refill(void);

void input_on_receive(struct connection *con, const weft_event *event);

/* Passes on a message whose data are at `data`, or are still due if that is null. */
void input_dispatch(struct connection *con, pscom_header_net_t *header, const void *data);

/* Has the due data land in `request`, as far as it has room, and then ends it. */
void input_land(struct connection *con, struct request *request);

/* Passes on parked messages while one is awaited. After the last, a lost connection ends. */
NOINLINE void input_unpark(struct connection *con);

/* Has the next progress do that, because somebody has begun to wait. */
void input_wanted(struct connection *con);

/* Unparks on all connections, and finds buffers for unexpected data. */
void input_review_waiting(void);

/* They drop messages that no receive has taken. */
void input_drop_parked(struct connection *con);
void input_drop_unexpected(struct connection *con);

/* Weft has let go of the buffers: drops the message that was on its way, and the inboxes. */
void input_stop(struct connection *con);

/* ---- match.c ---- */

/* A copy of the header, and of the data unless they are null. */
NOINLINE struct message *message_create(struct connection *con, const pscom_header_net_t *header,
                                        const void *data);
void message_destroy(struct message *message);

void match_queue(struct message *message);
void match_unqueue(struct message *message);

/* Takes the request that gets this message from default_recv or the posted ones; or null. */
struct request *match_arrival(struct connection *con, pscom_header_net_t *header);

/* Gives a request its message, with `data` as for input_dispatch(). */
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
