/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The librma2 drop-in, and its central objects, the port and the connection.
 *
 * Files, in order. Each calls only those listed before it.
 *   status.c        error texts, and Weft's statuses as librma2's
 *   notification.c  making, queueing and decoding notifications
 *   match.c         comparing the oldest notification with a pattern
 *   region.c        registration, and the translation of NLAs
 *   send.c          outgoing messages, and their completions
 *   receive.c       incoming messages: executing commands, and taking responses
 *   connection.c    handles; dialling, accepting and ending connections
 *   command.c       descriptors, and posting commands
 *   port.c          opening and closing a port, its settings, and dispatch of Weft's events
 */
#ifndef RMA2_PORT_H
#define RMA2_PORT_H

#include "command.h"
#include "condition.h"
#include "ring.h"

#include <weft.h>

enum {
    PAGE_BYTES = 4096,
    COMMAND_WINDOW = 1024, /* commands in flight on one connection, above which a post blocks */
};

/*
 * A port is a Weft context with one listener, one placing pool and one queue with a handler. It
 * lives from rma2_open() to rma2_close(), and owns its connections, registrations and descriptors.
 *
 * The context's lock guards the port and everything it owns. API calls take the lock with
 * port_enter(). Weft holds it around the handler and the place function, which run on any polling
 * thread or on Weft's background thread. Internal functions expect the lock to be held.
 */
struct rma2_endpoint {
    weft_context *context;
    weft_queue *queue;
    weft_pool *pool;
    uint32_t address; /* IPv4, in host order; the low half is the node id */
    RMA2_VPID vpid;   /* the listener's TCP port */

    LIST_HEAD(, rma2_connection) connections;
    struct condition transfer_ended;

    void *registrations; /* a tsearch() tree, by NLA */
    RMA2_NLA last_nla;   /* the end of the newest registration */

    struct ring notifications; /* of RMA2_Notification */
    RMA2_Notification oldest;  /* the program's copy of the first entry; the ring's may move */
    bool oldest_given;
    bool notification_dropped;
    struct condition notified;

    void *descriptors; /* a tsearch() tree, by address */
    int descriptor_count;

    _Atomic uint32_t queue_size, queue_segment_size;
    _Atomic RMA2_Replay_Buffer_Mode replay_mode;

    int32_t locks[LOCK_COUNT];
};

/*
 * A connection carries commands from the side that dialled, and responses back. An outgoing
 * connection is the program's handle. There is one for each peer, so that commands reach the peer
 * in order, and it lives as long as the port. An incoming connection lives from its request
 * to its final event.
 */
struct rma2_connection {
    uint32_t node, vpid; /* the peer's; first, as in the original's public struct */
    RMA2_Port port;
    weft_conn *conn; /* null before the first command, and after the final event */
    bool outgoing;
    bool failed;         /* posts are refused until the next rma2_connect() */
    bool lock_stalled;   /* a lock command waits in Weft for earlier commands to end */
    unsigned references; /* rma2_connect() calls that have not been undone */

    STAILQ_HEAD(, departure) departures; /* posted sends, oldest first */
    size_t departure_count;
    struct ring arrivals; /* of struct transfer: placed messages, until their completions */
    struct ring awaited;  /* of struct command: those whose response has not begun to arrive */
    LIST_ENTRY(rma2_connection) member;
};

/* A message in flight, in either direction. */
struct transfer {
    struct command command;
    struct registration *registration; /* referenced while it holds the payload; may be null */
};

/* Takes the lock. False for a null port, and for one inherited through fork(). */
static inline bool port_enter(RMA2_Port port)
{
    return port && weft_lock(port->context) == WEFT_OK;
}

/* Releases the lock, and returns `error`. */
static inline RMA2_ERROR port_leave(RMA2_Port port, RMA2_ERROR error)
{
    weft_unlock(port->context);
    return error;
}

/*
 * Waits until some transfer of the port may have ended. A signal wakes only one thread, so the
 * timeout serves other threads that wait for other transfers.
 */
static inline void port_await_transfer(RMA2_Port port)
{
    condition_wait(&port->transfer_ended, port->context, 10000);
}

static inline bool handle_is_valid(RMA2_Port port, RMA2_Handle handle)
{
    return handle && handle->port == port && handle->references > 0;
}

/* status.c */
RMA2_ERROR error_from_weft(int status);

/* notification.c */
void notify_if_asked(RMA2_Connection *connection, const struct command *command,
                     RMA2_Notification_Spec type);

/* Reports a command's outcome to its initiator. A failure is reported even if not asked for. */
void notify_outcome(RMA2_Connection *connection, const struct command *command);

/* region.c */

/*
 * Translates the transfer's bytes at `nla`, and gives the transfer a reference to the registration.
 * Returns null unless one registration holds them all.
 */
void *region_acquire(RMA2_Port port, RMA2_NLA nla, struct transfer *transfer);
void region_release(struct transfer *transfer);

/* send.c */

/*
 * Sends the command, followed by its `size` bytes at `payload` unless that is null. An immediate
 * put's payload is its value. Takes over the transfer's reference. Returns a weft_status.
 */
int send_transfer(RMA2_Connection *connection, struct transfer *transfer, void *payload);
void send_complete(RMA2_Connection *connection, int status);

/* receive.c */
int receive_place(weft_placement *placement, void *unused);
void receive_complete(RMA2_Connection *connection, int status);

/* Retries a stalled lock command if the commands before it have ended. */
void receive_resume(RMA2_Connection *connection);

/* connection.c */

/* The address of a node and VPID. Every node shares the high half of the port's IPv4 address. */
void format_port_address(RMA2_Port port, RMA2_Nodeid node, RMA2_VPID vpid,
                         char address[WEFT_ADDRESS_SIZE]);

/* Dials, unless the connection is dialled already. Returns a weft_status. */
int connection_dial(RMA2_Connection *connection);
void connection_accept(RMA2_Port port, const weft_event *request);

/* Fails all that is in flight, and frees an incoming connection. */
void connection_end(RMA2_Connection *connection);

/* Frees every connection. The port's context must be closed. */
void connection_free_all(RMA2_Port port);

#endif
