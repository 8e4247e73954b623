/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests of network.c, which Weft and plain sockets each carry out in their own way. */
#ifndef WEFT_BENCH_NETWORK_H
#define WEFT_BENCH_NETWORK_H

#include "../pair.h"

#include <sys/uio.h>

enum { BLOCKS = 4096, BULK_CONNECTIONS = 8, BULK_SIZE = MIB };

enum test { WRITE, SEND, READ, PULL, PUSH, BESIDE_BULK, TESTS };

static inline bool is_stream(enum test test)
{
    return test == WRITE || test == SEND || test == READ;
}

struct job {
    enum test test;
    bool is_client;
    bool is_loopback;
    const char *server; /* the server's numeric address */
    size_t size;        /* of one operation; for PULL and PUSH, of all blocks together */
    char *memory;
    size_t length;               /* of the memory */
    struct iovec blocks[BLOCKS]; /* for PULL and PUSH; both sides have the same offsets */
};

/*
 * Each start function connects the two processes. In the server it then serves for ever. In the
 * client it returns the step function, which blocks until `size` more bytes have crossed. Streams
 * and bulk traffic keep flowing between steps.
 */
typedef void step_fn(void);
step_fn *start_weft(const struct job *given);
step_fn *start_sockets(const struct job *given);
step_fn *start_openssl(const struct job *given); /* for SEND only */

/* Returns a connected, blocking TCP socket. Both processes must call it. */
int connect_socket(const struct job *given);

#endif
