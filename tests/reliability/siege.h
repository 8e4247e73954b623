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
    size_t memory; /* growth; not checked under sanitizers */
    int64_t cpu_us;
};

/* Both sides call both. siege_begin() makes me.conn, and allows tcp beside the test's transport. */
void siege_begin(struct budget budget);
void siege_end(void);

/* Both sides call it: the client opens a context of its own, and the server must serve that. */
void siege_admit_newcomer(void);

/*
 * The server accepts every request and drops every message, until the client reaches the step
 * "done" and those connections have closed. Returns the number accepted.
 */
size_t siege_serve(void);

/* The limit that weft_describe() states under this name. */
size_t stated_limit(const char *name);

#endif
