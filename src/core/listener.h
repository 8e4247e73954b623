/* SPDX-License-Identifier: BSD-3-Clause */
/* Listeners, and the requests that arrive at them. */
#pragma once

#include "base/clock.h"
#include "core/context.h"
#include "core/route.h"

#define DEFAULT_ANSWER_TIMEOUT (60 * SECOND)

enum { MAX_REQUEST_BYTES = 64 * MIB };

/* A listener has a port on each transport that could bind its address. */
struct listener {
    struct context *context;
    struct queue *queue; /* null for a placeholder; see listener_open_placeholder() */
    void *user;
    int64_t answer_timeout;
    bool shared; /* other listeners may have the same port */

    /* Indexed like the context's transports; null where none is open. */
    void *ports[MAX_TRANSPORTS];
    union endpoint bound; /* set by the transport */

    weft_listener *handle;
    struct list member;
};

/*
 * A connection request. It lives until the program accepts or rejects it, even if the peer gives up
 * first, since the program may be reading `data`.
 */
struct request {
    struct context *context;
    struct listener *listener; /* null once the program has taken the request's event */
    const struct transport_ops *transport;
    void *origin;     /* the transport's state; null once the peer has given up */
    int status;       /* why the peer gave up */
    bool is_accepted; /* a deferred accept has taken it, so a shutdown does not refuse it */
    struct route *route;
    struct timer expiry;
    weft_request *handle;
    struct list member;
    size_t length;
    max_align_t data[];
};

/* `address` is what the program gave, and `endpoints` what it resolves to. */
int listener_create(struct queue *queue, const struct address *address,
                    const struct endpoints *endpoints, const weft_listen_options *options,
                    weft_listener **handle);
void listener_close(struct listener *listener);

/* Each answers the peer, and on success frees the request. */
int request_accept(struct request *request, struct conn *conn, const void *data, size_t length);
int request_reject(struct request *request, int reason, const void *data, size_t length);

/* The two halves of request_reject(), for a request whose handle the program may still hold. */
int request_refuse(struct request *request, int status, const void *data, size_t length);
void request_free(struct request *request);

/*
 * Closes all listeners, and refuses all requests. A request that the program has taken stays valid
 * until listener_destroy_all().
 */
void listener_close_all(struct context *context);
void listener_destroy_all(struct context *context);

/* Call it just before the program gets a request's event. False if the request is gone. */
bool request_deliver(struct context *context, weft_request *handle);

/* ---- For transports ---- */

/* Queues a request, with a copy of its private data. On failure, the transport must refuse it. */
int request_arrive(struct listener *listener, const struct transport_ops *transport, void *origin,
                   struct route *route, const void *data, size_t length, struct request **request);

/*
 * Completes a deferred accept with the request that the `take_request` slot took. `conn` leaves its
 * transport, and is established over the request's. If `conn` is null, the request is refused.
 */
void request_accept_deferred(struct request *request, struct conn *conn, const void *data,
                             size_t length);

/*
 * A deferred accept makes the peer dial `address` again, over a link. If the program has closed its
 * listener there, this opens a placeholder: a listener that admits only such peers. A listener that
 * is closed during a deferred accept becomes a placeholder too.
 */
void listener_open_placeholder(struct context *context, const char *address);

/* Closes the placeholders that no deferred accept needs any more. */
void listener_prune_placeholders(struct context *context);

/* The peer has given up or died. The transport frees `origin`. */
void request_withdraw(struct request *request, int status);
