/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `weft bench`: the client that measures, the server, and the report. */
#ifndef WEFT_BENCH_H
#define WEFT_BENCH_H

#include "session.h"

#include <sys/types.h>

/* ---- client.c ---- */

struct result {
    char transport[16];
    uint32_t window; /* operations in flight, as finally used */
    uint64_t operations;
    double ns;                         /* the total time of those operations */
    double median_ns, p99_ns, p999_ns; /* of one operation, for a latency test */
};

struct client {
    weft_context *context;
    const char *address; /* of the listener */
    double seconds;      /* how long a trial is timed; a long path may extend this */
    bool is_remote;      /* with --connect: the round trip may be long */
};

/*
 * Runs one trial. Returns an exit status, having printed any error. After a failure, the context is
 * only fit for closing.
 */
int client_measure(const struct client *client, const struct trial *trial, struct result *result);

/* ---- server.c ---- */

struct server {
    const char *address;
    const char *transports; /* null for the default */
    uint64_t max_size;      /* the largest operation that a client may ask for */
};

/* Serves clients, one after another. Returns an exit status only if it cannot go on. */
int server_run(const struct server *server);

/* Runs the server in a child process, and stores its address. Returns an exit status. */
int server_spawn(const struct server *server, pid_t *child, char address[WEFT_ADDRESS_SIZE]);
void server_stop(pid_t child);

/* ---- cpu.c ---- */

enum side { CLIENT_SIDE, SERVER_SIDE };

/* The first allowed CPU for the client, and the second, if there is one, for the server. */
int cpu_for(enum side side);

/* Pins this thread, and those that it starts, to cpu_for(side). Returns an exit status. */
int cpu_pin(enum side side);

/* ---- report.c ---- */

/* On a terminal, shows the current trial until the next call of any report function. */
void report_progress(size_t step, size_t steps, const struct trial *trial);
void report_clear_progress(void);

void report_heading(void);

/* `plain` is the result of a plain socket, or null. */
void report_row(const struct trial *trial, const struct result *result, const struct result *plain);
void report_json(const struct trial *trial, const struct result *result,
                 const struct result *plain);

#endif
