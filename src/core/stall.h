/* SPDX-License-Identifier: BSD-3-Clause */
/* The close timeout: ending connections whose close has stopped making progress. */
#pragma once

#include "base/list.h"
#include "base/timer.h"

struct conn;

/* A context's closing connections. They all share one timer. */
struct stall_list {
    struct list conns;
    struct timer timer;
    void (*timed_out)(struct conn *conn); /* must end the connection */
};

void stall_init(struct stall_list *list, void (*timed_out)(struct conn *conn));

/* Starts the connection's close timeout, or restarts it for a new phase. */
void stall_watch(struct conn *conn);
void stall_unwatch(struct conn *conn);
