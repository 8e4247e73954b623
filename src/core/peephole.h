/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How weft_inspect() sees into a context: an abstract Unix socket, which leaves no file behind. A
 * caller of the same user is sent the rows of a census, and then the end of the stream; any other
 * just the end. Nothing is ever read from a caller.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/loop.h"
#include "core/census.h"

/* Followed by the process's id, the context's number and a random word, each after a slash. */
#define PEEPHOLE_NAME "weft-stat"

/* Any local user can knock, so the door opens only this often. */
#define PEEPHOLE_PAUSE (10 * MILLISECOND)

struct peephole {
    struct watch door, visitor;
    struct timer pause;
    struct census census; /* for the visitor */
    size_t sent;          /* bytes of it */
    uint32_t number;      /* the context's */
};

void peephole_init(struct peephole *peephole);

/* A context works without one, so a failure is only logged. */
void peephole_open(struct context *context);
void peephole_close(struct context *context);

/* Returns the size of the address. */
socklen_t peephole_address(const char *name, struct sockaddr_un *address);
