/* SPDX-License-Identifier: BSD-3-Clause */
/* Slow work, such as resolving a name or syncing a file, on threads that are made on demand. */
#pragma once

#include <pthread.h>

#include "base/loop.h"

struct job {
    /* Runs on a thread of its own, without the lock, and may touch nothing but the job. */
    void (*run)(struct job *job);
    /*
     * Runs from the loop afterwards, exactly once, and frees the job. `status` is negative if `run`
     * was never called.
     */
    void (*finish)(struct job *job, int status);

    struct list node;
    pthread_t thread;
    int done_fd;
    _Atomic bool done;
};

struct jobs {
    struct loop *loop;
    struct watch done;
    struct list running, waiting;
    unsigned threads;
};

void jobs_init(struct jobs *jobs, struct loop *loop);

/* Waits for the running jobs; every job is finished when it returns. */
void jobs_destroy(struct jobs *jobs);

/* On failure, neither of the job's functions is called. */
int job_start(struct jobs *jobs, struct job *job);

/* Starts a thread that no signal of the program's is delivered to. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
