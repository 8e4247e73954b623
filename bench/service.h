/* SPDX-License-Identifier: BSD-3-Clause */
/* An echo service with several threads and its client, written once on Weft and once on sockets. */
#ifndef WEFT_BENCH_SERVICE_H
#define WEFT_BENCH_SERVICE_H

#include "pair.h"

#include <sys/socket.h>
#include <weft.h>

enum { WORKERS = 3, CLIENTS = 8, MESSAGE_SIZE = 100 };

/* The service on sockets uses only `transport`. */
struct setup {
    const char *transport; /* "tcp", or "shm", which is compared with Unix sockets */
    bool one_context;      /* the workers share a context, with a queue each */
    bool event_loop;       /* workers sleep in poll() on the queue's fd, not in weft_wait() */
    bool posted;           /* workers post receives, in place of a lending pool */
};

/* Where one worker listens. */
union endpoint {
    char text[WEFT_ADDRESS_SIZE];
    struct {
        struct sockaddr_storage address;
        socklen_t length;
    };
};

/* One implementation. A process calls either `serve`, or `connect` and then `call`. */
struct service {
    const char *name;
    /* Starts the workers, which run until the process ends. */
    void (*serve)(const struct setup *setup, union endpoint endpoints[WORKERS]);
    void (*connect)(const struct setup *setup, const union endpoint *endpoint);
    /* Sends MESSAGE_SIZE bytes, and blocks until as many have come back. */
    void (*call)(const void *message, void *reply);
};

extern const struct service weft_service, socket_service;

#endif
