/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Messages as a program sends them: one call for each, every cache line of a payload written by its
 * sender and checked by its receiver, and each send completed before its buffer is used again.
 */
#ifndef WEFT_BENCH_TRAFFIC_H
#define WEFT_BENCH_TRAFFIC_H

#include "turns.h"

enum { MAX_WINDOW = 64 };

/* One end of a connection through any library. Sends complete in order, and so do receives. */
struct endpoint {
    void (*send)(struct endpoint *endpoint, void *data, size_t length);
    void (*receive)(struct endpoint *endpoint, void *data, size_t length);
    void (*progress)(struct endpoint *endpoint);
    uint64_t sends, receives; /* posted, including the one being posted */
    uint64_t sent, received;  /* completed; the three functions above update these */
    bool is_byte_stream;      /* a receive must have the exact length of its message */
};

struct endpoint *open_weft(bool dials);

struct traffic {
    struct endpoint *endpoint;
    size_t smallest, largest; /* each message's size is drawn from this range */
};

/*
 * Selects the test: "ping", "ping-think" or "stream". Then forks, and maps buffers for messages of
 * up to `largest` bytes, or 64 KiB if that is more. Returns true in the client.
 */
bool start_traffic(const char *test, size_t largest);

/* Reads "BYTES" or "BYTES-BYTES". */
struct traffic parse_sizes(const char *text);

/*
 * Sets the window and the buffer stride of all traffic to suit `size`, and sets the contest's
 * `least_count` and `messages` to match.
 */
void shape_traffic(size_t size, struct contest *contest);

struct contender contender_for(const char *name, struct traffic *traffic);

#endif
