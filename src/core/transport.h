/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The transport seam. The core owns objects, posting order, timeouts and events. A transport
 * carries out the operations, and reports back through conn.h, attempt.h and listener.h.
 *
 * Every slot runs under the context's lock, and none may block. A slot that fails returns a
 * negative status, and records its text.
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

/* The first member of a transport's state in one context. */
struct transport {
    const struct transport_ops *ops;
};

/* The result of the `start` slot: 0 if it did nothing, or else a mask of these. */
enum start {
    START_SENT = 1 << 0,           /* the operation's buffers are not needed any more */
    START_ENDED = 1 << 1,          /* it has also succeeded, and none before it is unfinished */
    START_NEEDS_DOORBELL = 1 << 2, /* its bytes leave only once `doorbell` has been called */
};

/*
 * A result of `accept`: the peer was told to dial again over a link; see request_accept_deferred().
 */
enum { ACCEPT_DEFERRED = 1 };

/* Whether closing a transport now could lose sends that have succeeded, from best to worst. */
enum linger_state {
    LINGER_DONE,    /* no */
    LINGER_STALLED, /* yes, but nothing has moved since the last call */
    LINGER_WAIT,    /* yes, and waiting still helps */
};

struct transport_ops {
    /*
     * Fails unless the transport called `name` can work on this host. Fills in `summary`. Needs no
     * lock.
     */
    int (*check)(const char *name, const struct settings *settings, char summary[WEFT_TEXT_SIZE]);
    /* Reports the transport's limits, for weft_describe(). Needs no lock. */
    void (*report_limits)(const struct reporter *reporter);

    /* Creates the transport's state for a context. */
    int (*open)(struct context *context, struct transport **transport);
    /* Polled while the context closes, once its connections have ended. */
    enum linger_state (*linger)(struct transport *transport);
    /* Optional. Calls snapshot_add_route() for each route, even one without connections. */
    int (*add_routes_to_snapshot)(struct transport *transport, struct snapshot *snapshot);
    /* Frees the transport. No listener, request or connection uses it any more. */
    void (*close)(struct transport *transport);

    /*
     * Binds the first of `endpoints` that works, and sets `listener->bound`. `unlisten` gets
     * `*opened`.
     */
    int (*listen)(struct transport *transport, struct listener *listener,
                  const struct endpoints *endpoints, void **opened);
    void (*unlisten)(void *opened);

    /*
     * These two set the connection's `channel` and route, or fail and change nothing. They copy the
     * private data. `connect` takes its parameters from `conn->attempt`, and reports its outcome
     * later, never from within the call.
     */
    int (*connect)(struct transport *transport, struct conn *conn);
    int (*accept)(struct request *request, struct conn *conn, const void *data, size_t length);
    /*
     * Fails only if the data is too long. A successful accept or reject frees the request's
     * `origin`.
     */
    int (*reject)(struct request *request, int status, const void *data, size_t length);
    /*
     * Optional. True if a deferred accept was waiting for this new request, which then has no
     * event.
     */
    bool (*take_request)(struct transport *transport, struct request *request);
    /* Required with `take_request`. Whether a deferred accept waits for a request at `port`. */
    bool (*awaits_requests)(struct transport *transport, unsigned port);

    /* It sees each operation of the peer before it claims a receive or touches a region. */
    bool shows_arrivals;
    /*
     * Optional. Starts an operation from within its post, if all of it can be handed over now.
     * Returns a mask of enum start. Unless the operation has ended, `record` becomes its record.
     */
    unsigned (*start)(struct conn *conn, const struct work_request *wr, struct op *record);
    /*
     * Required with `start`. Whether link_start_fast() can serve a connection that has just opened.
     */
    bool (*has_fast_path)(const struct conn *conn);
    /*
     * Ends a batch of posts. `first`, unless null, and the operations after it in `conn->sends`
     * have not started. May complete or fail any operation.
     */
    void (*doorbell)(struct conn *conn, struct op *first);
    /* A receive is available, and `waiting` or `takes_receives` is set. May end the connection. */
    void (*receive_ready)(struct conn *conn);
    /* Optional. One of `conn->receives` has been cancelled. May end the connection. */
    void (*receive_cancelled)(struct conn *conn);

    /* Starts an orderly close. The transport calls conn_end() when that is complete. */
    void (*disconnect)(struct conn *conn);
    /* Whether a closing connection has made progress since the last call. */
    bool (*close_advances)(struct conn *conn);
    /*
     * Frees `conn->channel`, and tells the peer `status`. No buffer of the connection is used
     * afterwards.
     */
    void (*detach)(struct conn *conn, int status);

    /*
     * Registers a new region. An adapter sets the region's `adapter` and key, and so must fail for
     * a share. A failure changes nothing, and makes new connections prefer links while the region
     * is open.
     */
    int (*register_region)(struct transport *transport, struct region *region);
    /*
     * The region is being closed. When this returns, no peer can reach it through this transport.
     */
    void (*deregister_region)(struct transport *transport, struct region *region);
};

/* The rest is defined in registry.c. This lists every name that WEFT_TRANSPORT accepts. */
extern const struct transport_list transport_names;

/* Null, with the reason recorded, if the transport is unavailable. May load a module. */
const struct transport_ops *transport_named(const char *name);

/* Whether the transport may be used with a key: it stays within a host, or is encrypted. */
bool transport_keeps_secrets(const char *name);

/* Fails unless this host can encrypt. `*summary` then says how. May load a module. */
int transport_check_encryption(const struct settings *settings, const char **summary);

/* Fails unless the kernel can encrypt. Call it only after transport_check_encryption() succeeds. */
int transport_check_kernel_encryption(void);

/* Whether the name is that of a pipe, which links use; and whether it stays within one host. */
bool transport_is_pipe(const char *name);
bool transport_is_local(const char *name);
