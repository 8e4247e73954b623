/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The transport seam. The core owns objects, posting order, timeouts and events; a transport
 * carries out the operations. It reports back through conn.h and listener.h.
 *
 * Every slot runs under the context's lock, and none may block.
 */
#pragma once

#include "base/address.h"
#include "base/settings.h"

struct snapshot;
struct conn;
struct context;
struct listener;
struct op;
struct region;
struct request;
struct work_request;

/* Begins a transport's state in one context. */
struct transport {
    const struct transport_ops *ops;
};

/* The result of `start`: 0 if it did nothing, or else some of these. */
enum start {
    START_SENT = 1 << 0,           /* the operation's buffers are not needed any more */
    START_ENDED = 1 << 1,          /* and it has succeeded, with none unfinished before it */
    START_NEEDS_DOORBELL = 1 << 2, /* its bytes leave only once `doorbell` has been called */
};

/* From `accept`: the peer was refused and will call again; see request_accept_deferred(). */
enum { ACCEPT_DEFERRED = 1 };

/* What closing a transport now would do to sends that have succeeded, from harmless to worst. */
enum linger_state {
    LINGER_DONE,    /* nothing */
    LINGER_STALLED, /* it might lose some, but nothing has moved since the last call */
    LINGER_WAIT,    /* it might lose some, and waiting still helps */
};

struct transport_ops {
    /* Whether the transport called `name` can work here, and what it is. Needs no lock. */
    int (*check)(const char *name, const struct settings *settings, char summary[WEFT_TEXT_SIZE]);
    void (*report_limits)(const struct reporter *reporter);

    int (*open)(struct context *context, struct transport **transport);
    /* Called again and again while the context closes, once its connections have ended. */
    enum linger_state (*linger)(struct transport *transport);
    /* Optional. Calls snapshot_add_route() for its routes, which may have no connection. */
    int (*add_routes_to_snapshot)(struct transport *transport, struct snapshot *snapshot);
    /* Comes after every listener, request and connection has been let go. */
    void (*close)(struct transport *transport);

    /* Binds the first of `endpoints` that works, and sets the listener's `bound`. */
    int (*listen)(struct transport *transport, struct listener *listener,
                  const struct endpoints *endpoints, void **opened);
    void (*unlisten)(void *opened);

    /*
     * These two set the connection's `channel` and route, or fail and leave no trace. A connect
     * follows `conn->attempt`; unless it fails at once, its outcome comes later, never from within
     * the call. Private data is copied.
     */
    int (*connect)(struct transport *transport, struct conn *conn);
    int (*accept)(struct request *request, struct conn *conn, const void *data, size_t length);
    /* Fails only for its data. After this or an accept succeeds, the request's `origin` is gone. */
    int (*reject)(struct request *request, int status, const void *data, size_t length);
    /* Optional. Whether a deferred accept takes this new request, which then has no event. */
    bool (*take_request)(struct transport *transport, struct request *request);
    /* Goes with `take_request`. Whether a deferred accept awaits one at `port`. */
    bool (*awaits_requests)(struct transport *transport, unsigned port);

    bool shows_arrivals; /* it claims a receive only once it has the message's first bytes */
    /*
     * Optional. Starts an operation from within its post, if all of it can be handed over now.
     * Unless it has ended, `record` then becomes its record.
     */
    unsigned (*start)(struct conn *conn, const struct work_request *wr, struct op *record);
    /* Goes with `start`. Whether link_start_fast() serves a connection that has just opened. */
    bool (*has_fast_path)(const struct conn *conn);
    /*
     * Ends a batch of posts. `first`, unless null, and those after it in `conn->sends` have not
     * started. May finish or fail any operation.
     */
    void (*doorbell)(struct conn *conn, struct op *first);
    /* A receive is there for a connection with `waiting` or `takes_receives` set. May end it. */
    void (*receive_ready)(struct conn *conn);
    /* Optional. One of `conn->receives` has been cancelled. May end the connection. */
    void (*receive_cancelled)(struct conn *conn);

    /* Starts an orderly close, which ends in conn_end(). */
    void (*disconnect)(struct conn *conn);
    /* Whether anything has brought a closing connection nearer its end since the last call. */
    bool (*close_advances)(struct conn *conn);
    /* The connection ends, with `status` for the peer: frees the channel, forgets its buffers. */
    void (*detach)(struct conn *conn, int status);

    /*
     * A region is new. An adapter sets its `adapter` and its key, and so fails for a share.
     * Failing, it changes nothing; while the region is open, new connections then prefer links.
     */
    int (*register_region)(struct transport *transport, struct region *region);
    /* The region is being closed. When this returns, no peer can reach it. */
    void (*deregister_region)(struct transport *transport, struct region *region);
};

/* Every name that WEFT_TRANSPORT accepts. */
extern const struct transport_list transport_names;

/* Null, with the reason recorded, if it is not to be had here. May load a module. */
const struct transport_ops *transport_named(const char *name);

/* Whether it may carry data when there is a key: it stays within a host, or is encrypted. */
bool transport_keeps_secrets(const char *name);

/* Whether this host can encrypt; if so, `*summary` says how. May load a module. */
int transport_check_encryption(const struct settings *settings, const char **summary);

/* Whether its kernel can do the encrypting. Only after the check above has passed. */
int transport_check_kernel_encryption(void);

/* Whether the name is one of a pipe, which links use; and of one that stays within a host. */
bool transport_is_pipe(const char *name);
bool transport_is_local(const char *name);
