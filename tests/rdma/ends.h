/* SPDX-License-Identifier: BSD-3-Clause */
/* For tests that keep both ends of a connection in one process. */
#ifndef TESTS_RDMA_ENDS_H
#define TESTS_RDMA_ENDS_H

#include "fixture.h"

/* A context with its queue. */
struct end {
    weft_context *context;
    weft_queue *queue;
    weft_listener *listener; /* of a server */
    weft_conn *conn;         /* the most recent connection */
};

/* Null `transports` allows the default ones. open_server() also sets me.address. */
struct end open_end(const char *transports);
struct end open_server(const char *transports, const char *host);

void dial(struct end *client, size_t private_length);

/* Accepts the client, and checks which transport was chosen. */
void admit(struct end *server, const struct end *client, const char *transport,
           const weft_conn_options *options);

/* Opens a client, which dials and is admitted. */
struct end join(struct end *server, const char *allowed, const char *chosen);

void pass_message(const struct end *from, const struct end *to, size_t length);
weft_region_info expose(const struct end *server, size_t length);

void assert_why(const struct end *client, const char *part);
void expect_end(const struct end *client, int status, const char *part);

/* Fails if a thread of this process spins. */
void assert_idle(void);

/* Sets RLIMIT_MEMLOCK, and gives up root, which is exempt from that limit. */
void lock_at_most(size_t bytes);

#endif
