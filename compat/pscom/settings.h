/* SPDX-License-Identifier: BSD-3-Clause */
/* The PSP_* settings. They are read once, by pscom_init(). */
#ifndef PSCOM_SETTINGS_H
#define PSCOM_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

struct settings {
    bool log_connections;
    bool unexpected_receives; /* match messages even if nobody waits for any */
    bool sched_yield;
    bool raw_rma;           /* serve pscom_post_rma_write() and pscom_post_rma_read() */
    int64_t redial_time;    /* how long to retry a connect while nothing listens */
    int64_t accept_timeout; /* how long a connection request may wait to be accepted */
    int64_t shutdown_limit; /* how long closing may make no progress; or WEFT_FOREVER */
};

extern struct settings settings;

void settings_load(void);

/*
 * The value of a variable, or `fallback` if it is unset. A value that is not a number from 0 up is
 * logged, and also gives `fallback`.
 */
int settings_number(const char *name, int fallback);

#endif
