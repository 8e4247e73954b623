/* SPDX-License-Identifier: BSD-3-Clause */
/* Listeners, and the requests that arrive at them. */
#pragma once

#include "base/clock.h"
#include "core/context.h"
#include "core/route.h"

#define DEFAULT_ANSWER_TIMEOUT (60 * SECOND)

enum { MAX_REQUEST_BYTES = 64 * MIB };

struct listener {
    struct context *context;
    struct queue *queue; /* null for a stand-in */
    void *user;
    int64_t answer_timeout;
    bool shared; /* other listeners may have the same port */

    void *ports[MAX_TRANSPORTS]; /* each transport's, in the context's order; null if it failed */
    union endpoint bound;        /* set by the transport */

    weft_listener *handle;
    struct list member;
};

/* It lives until the program answers it, since the program may be reading its data. */
struct request {
    struct context *context;
    struct listener *listener; /* null once the program has the request */
    const struct transport_ops *transport;
    void *origin;     /* the transport's; null once the peer has given up */
    int status;       /* then, why */
    bool is_accepted; /* by an accept that was deferred; no close refuses it */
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

/* Rejects every request too. Those that the program has taken stay valid, until the second call. */
void listener_close_all(struct context *context);
void listener_destroy_all(struct context *context);

/* The program is about to get the request's event. False if the request is gone. */
bool request_deliver(struct context *context, weft_request *handle);

/* ---- For transports ---- */

/* Queues a request, with a copy of its private data. On failure, the transport must refuse it. */
int request_arrive(struct listener *listener, const struct transport_ops *transport, void *origin,
                   struct route *route, const void *data, size_t length, struct request **request);

/*
 * Ends a request that `take_request` took: `conn`, whose accept was deferred, leaves its transport
 * and is established over the request's. If `conn` is null, the request is refused.
 */
void request_accept_deferred(struct request *request, struct conn *conn, const void *data,
                             size_t length);

/*
 * The caller of a deferred accept is to come back to `address`, where the program may have closed
 * its listener. A stand-in then takes links there, and refuses all but such callers. A listener
 * that is closed while an accept is deferred becomes one too.
 */
void listener_open_placeholder(struct context *context, const char *address);

/* Closes those that no deferred accept needs any more. */
void listener_prune_placeholders(struct context *context);

/* The peer has given up or died, and `origin` is gone. */
void request_withdraw(struct request *request, int status);
