/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line of `weft bench`. */
#ifndef WEFT_BENCH_OPTIONS_H
#define WEFT_BENCH_OPTIONS_H

#include "session.h"

enum { MAX_LIST = 64, MAX_NAME = 32 };

/* The items of a comma-separated list. */
struct list {
    size_t count;
    char items[MAX_LIST][MAX_NAME];
};

struct bench_options {
    const char *listen, *connect;
    const char *transport_text; /* as given, or null */
    struct list transports;
    struct trial trials[MAX_LIST * MAX_LIST];
    size_t trial_count;
    uint64_t max_size;
    double seconds;
    bool json;
    bool socket;
};

extern const char bench_help[];

/* Fills in `options`, which start zeroed. Returns an exit status. */
int bench_parse_options(int argc, char **argv, struct bench_options *options);

#endif
