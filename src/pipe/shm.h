/* SPDX-License-Identifier: BSD-3-Clause */
/* The shm pipe: two rings in one memfd, and a Unix socket for bells, notes and news of death. */
#pragma once

#include "pipe/bulk_copy.h"
#include "pipe/pipe.h"
#include "pipe/ring.h"

extern const struct pipe_kind shm_kind;

/* ---- Between shm.c, which runs the pipe, and shm_meet.c, which sets it up ---- */

#define SHM_SIZE (2 * sizeof(struct ring))

enum { SHM_GATHER = 64 }; /* short chunks that are offered at once */

struct meeting;

struct shm {
    struct pipe pipe;
    struct ring_end writer, reader;
    bool fenceless; /* both processes are registered for barrier_processes() */
    bool alert;     /* the peer has been told that it needs no fence */
    bool hung_up;
    uint32_t slots_when_armed;
    uint32_t clear; /* free slots in a row, from `room` on */
    int hush;
    bool hushed;  /* since a chunk was last read */
    bool skipped; /* a look was left out, since then */
    uint32_t run; /* chunks written since one was read */
    bool behind;  /* the last look at the ring found a chunk */
    struct bulk_copier copier;
    struct watch socket;
    struct ring *rings;
    struct meeting *meeting; /* until it is open */
    uint8_t gathered[SHM_GATHER * RING_INLINE];
};

/* A pipe that is not open, and has no socket yet. */
struct shm *shm_create(const struct pipe_host *host);

/* Maps the rings and opens the pipe, whose socket is connected and watched. */
int shm_open_rings(struct shm *shm, int memfd, bool dialler, bool fenceless);

void shm_end_meeting(struct shm *shm);

/* One message on the socket, with `fd` unless that is negative. */
bool shm_send(struct shm *shm, const void *message, size_t length, int fd);

/* The length, 0 at the end, or -1 if none is there. `*fd` is -1 or the caller's to close. */
ssize_t shm_receive(struct shm *shm, void *message, size_t size, int *fd);
