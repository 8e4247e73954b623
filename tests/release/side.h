/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One side of the traffic between two releases. Both run the same program, which is built with the
 * oldest release's weft.h. Each scenario gets a connection of its own on one link, and runs
 * twice, so that the dialler and the listener each take both parts.
 */
#ifndef TESTS_RELEASE_SIDE_H
#define TESTS_RELEASE_SIDE_H

#include "expect.h"

struct scenario {
    const char *name;
    void (*initiate)(const void *variant);
    void (*respond)(const void *variant);
    const void *variant;
};

/* Each array ends with a null name. */
extern const struct scenario message_scenarios[], memory_scenarios[], closing_scenarios[],
    newer_scenarios[];

extern weft_context *context;
extern weft_queue *sends, *receives;

/* The scenario's connection. If the scenario leaves it open, it must close with WEFT_OK. */
extern weft_conn *conn;

/* Waits for the connection's final event, and frees the connection. */
void expect_closed(int status);

/* Both sides call it, for one more connection with the same queues. The scenario closes it. */
weft_conn *join_another(void);

/* Waits until an operation of the peer is held up for want of a receive. */
void await_waiting(void);

/* The side channel, which is a separate connection. */
void tell(const void *data, size_t length);
void hear(void *data, size_t length);
void meet(void);

/* Every size up to 299 bytes, then each power of two up to 4 MiB with its two neighbours. */
enum { SMALL_SIZES = 300, SIZES = SMALL_SIZES + 3 * 14, LARGEST_SIZE = (4 << 20) + 1 };
size_t nth_size(size_t index);

/* Cuts memory into `count` buffers of uneven lengths, some of them empty. */
void cut(void *data, size_t length, weft_buffer *buffers, uint32_t count);

/* Long enough for an idle peer to stop spinning and polling its link. */
#define FALL_ASLEEP_US (20 * MILLISECOND)

/* More than a 16-bit sequence number counts. */
enum { MANY = 70000 };

#endif
