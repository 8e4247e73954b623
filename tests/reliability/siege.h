/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tests in which the client misbehaves beside me.conn, its well-behaved connection to the same
 * server. Afterwards that connection must work, a new link must open, and the server must have kept
 * within a budget of memory and CPU time, and have closed all that the others made it open.
 */
#ifndef RELIABILITY_SIEGE_H
#define RELIABILITY_SIEGE_H

#include "fixture.h"

struct budget {
    size_t memory; /* on top of what it had; sanitizers are exempt */
    int64_t cpu_us;
};

/* Both sides call them. The first makes me.conn, and allows tcp beside the test's transport. */
void siege_begin(struct budget budget);
void siege_end(void);

/* Both sides call it: the client opens a context of its own, and the server must serve that. */
void siege_admit_newcomer(void);

/*
 * The server accepts all who ask, and drops their messages, until the client tells "done" and they
 * are all gone. Returns how many it accepted.
 */
size_t siege_serve(void);

/* The limit that weft_describe() states under this name. */
size_t stated_limit(const char *name);

#endif
