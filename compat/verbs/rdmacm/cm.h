/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The librdmacm drop-in. An id is a Weft connection of its own, which only carries the numbers of
 * two queue pairs and private data. The queue pairs then find each other as any others do, so this
 * library uses libibverbs through its public calls alone.
 *
 * Files, in order. Each calls only those listed before it.
 *   unsupported.c  the exports that only fail
 *   device.c       the context and the PD that all ids share
 *   event.c        queueing events
 *   qp.c           an id's queue pair and SRQ, and their attributes
 *   id.c           creating, moving and destroying ids
 *   take.c         handing events to the program
 *   addrinfo.c     resolving names
 *   address.c      ports, binding, listening and resolving addresses
 *   connect.c      connecting, accepting, rejecting and disconnecting
 *   dispatch.c     Weft's events; the calls that start the engine
 *   endpoint.c     rdma_create_ep() and its kin
 *
 * An internal function that can fail returns 0 or an errno value, and has logged the reason. This
 * library's lock is taken before that of libibverbs.
 */
#ifndef RDMACM_CM_H
#define RDMACM_CM_H

#include "log.h"
#include "mailbox.h"
#include "weft0.h"

#pragma GCC visibility push(default)
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#pragma GCC visibility pop

/* The private data of each of InfiniBand's messages. The receiver always gets all of it. */
enum {
    CONNECT_DATA = 56,
    ACCEPT_DATA = 196,
    REJECT_DATA = 148,
    UD_CONNECT_DATA = 180,
    UD_ANSWER_DATA = 136,
};

/* InfiniBand's reasons for a rejection, which are the status of its event. */
enum {
    REJECTED_NO_LISTENER = 8,
    REJECTED_BY_PROGRAM = 28,
    REJECTED_FOR_ECE = 35,
    UD_NO_LISTENER = 1,
    UD_REJECTED = 2,
};

/* Events that the headers of rdma-core 44 lack. */
enum { EVENT_ADDRINFO_RESOLVED = 16, EVENT_ADDRINFO_ERROR, EVENT_USER };

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/*
 * One side's terms. It is the private data of Weft's connect, accept or reject, and the one message
 * with which the dialler then confirms or rejects. Integers are little-endian, as on Weft's wire.
 */
struct terms {
    uint32_t magic;
    uint16_t port_space;
    uint8_t qp_type;
    uint8_t reason; /* of a rejection; otherwise 0 */
    union ibv_gid gid;
    uint32_t qp_num;
    uint8_t responder_resources, initiator_depth, flow_control, retry_count, rnr_retry_count, srq;
    uint16_t reserved;
    union ip_address source, destination;
    uint8_t private_data[ACCEPT_DATA];
};

enum { TERMS_MAGIC = 0x314d4357 /* "WCM1" */ };

struct channel {
    struct rdma_event_channel cm;
    struct engine *engine;
    struct mailbox events; /* of struct event */
    unsigned references;   /* the program's, and one for each id: it may be destroyed before them */
};

enum id_state {
    ID_IDLE,
    ID_BOUND,
    ID_LISTENING,
    ID_ADDRESS_RESOLVED,
    ID_ROUTE_RESOLVED,
    ID_CONNECTING,
    ID_RESPONDED, /* the listener has accepted, and this side has yet to confirm */
    ID_REQUESTED, /* the program has yet to accept or reject */
    ID_ACCEPTED,  /* the dialler has yet to confirm */
    ID_ESTABLISHED,
    ID_OVER,
};

/* The engine's lock guards an id, but for its count of acknowledged events, which has a mutex. */
struct id {
    struct rdma_cm_id cm;
    struct engine *engine;
    enum id_state state;
    bool is_synchronous; /* the channel is the id's own, and each call waits for its event */
    bool has_peer_terms;
    uint8_t sgid_index, traffic_class, ack_timeout;

    weft_listener *listener; /* holds the port, from the bind on */
    weft_request *request;
    weft_conn *conn;
    int64_t grace_ends_us; /* until then, a dialler waits for a listener to appear */
    struct terms own, peer, confirmation;
    struct ibv_sa_path_rec path;
    struct ibv_qp_init_attr *qp_template; /* of an endpoint that listens */
    struct addrinfo_block *query;         /* the result of rdma_resolve_addrinfo() */

    uint32_t events_taken, events_acknowledged;
    pthread_mutex_t mutex;
    pthread_cond_t acknowledged;
};

/* An event. The id of a connection request is created only when the program takes the event. */
struct event {
    struct rdma_cm_event cm;
    struct id *owner; /* which cannot be destroyed until the event is acknowledged */
    weft_request *request;
    struct terms terms;
};

static inline struct id *id_of(struct rdma_cm_id *id)
{
    return (struct id *)id;
}

static inline struct channel *channel_of(struct rdma_event_channel *channel)
{
    return (struct channel *)channel;
}

static inline bool id_is_datagram(const struct id *id)
{
    return id->cm.qp_type == IBV_QPT_UD;
}

/* The API's way to fail. */
static inline int result_of(int error)
{
    return rdma_seterrno(error);
}

/* ---- device.c ---- */

/* Gives the id the device, the default PD, and the GID of its source address. */
int device_attach(struct id *id);

/* For the child of a fork(). */
void device_forget(void);

/* ---- event.c ---- */

struct channel *channel_create(struct engine *engine);
void channel_release(struct channel *channel);

int event_put(const struct event *event);

/* `terms` may be null. */
int event_raise(struct id *id, enum rdma_cm_event_type type, int status, const struct terms *terms);

/* Moves the id's queued events to `channel`, or drops them if that is null. */
void event_move_all(struct id *id, struct channel *channel);

/* Rejects a request. `terms` may be null, or hold private data. */
void request_reject(weft_request *request, uint8_t reason, const struct terms *terms);

/* ---- qp.c ---- */

/* The address vector of the peer, once its terms are known. */
struct ibv_ah_attr qp_peer_address(const struct id *id);

/* Takes the id's queue pair, if it has one, to RTS. */
int qp_connect(struct id *id);

/* Moves a queue pair to ERR. That may wait for sends in flight, so call it without the lock. */
static inline int qp_flush(struct ibv_qp *qp)
{
    return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

/* ---- id.c ---- */

/* With a null `channel`, the id is synchronous. */
struct id *id_create(struct engine *engine, struct channel *channel, void *context,
                     enum rdma_port_space space);

/* Makes the id of a connection request. On failure the request is left as it was. */
struct id *id_create_for(const struct event *request);

/* Fills in the path record, from the GIDs of the two ends. */
void id_set_route(struct id *id);

/* Stores the terms of the peer's request or accept. */
void id_take_terms(struct id *id, const struct terms *peer);

/* Acknowledges the event that a synchronous id holds, if there is one. */
void id_drop_event(struct id *id);

int id_open_conn(struct id *id);

/* Closes the id's connection, and enters ID_OVER. */
void id_hang_up(struct id *id);

/* Answers the listener's accept. With a `reason`, that rejects it. */
void id_confirm(struct id *id, uint8_t reason);

/* ---- take.c ---- */

/*
 * Unlocks after a call that causes an event, and returns as the API does. Unless there is an
 * `error`, a synchronous id then waits for the event, and keeps it. Any other id is not touched
 * again: another thread may take the event, and destroy it.
 */
int id_complete(struct id *id, int error);

/* Evaluates `call` under the lock, and then id_complete(). */
#define COMPLETED(id, call) (engine_lock((id)->engine) ? -1 : id_complete(id, call))

/* ---- address.c ---- */

/* Writes the Weft address at which the listener of `address` is. */
int address_of_listener(const struct id *id, struct sockaddr_storage address,
                        char text[WEFT_ADDRESS_SIZE]);

/* ---- connect.c ---- */

/* Opens a connection, and sends the request with the terms in `own`. */
int connect_dial(struct id *id);

#endif
