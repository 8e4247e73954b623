/* SPDX-License-Identifier: BSD-3-Clause */
/* Slow work, such as resolving a name or syncing a file, on threads that are made on demand. */
#pragma once

#include <pthread.h>

#include "base/loop.h"

enum job_state { JOB_WAITING, JOB_RUNNING, JOB_DONE, JOB_DETACHED };

struct job {
    /* Runs on a thread of its own, without the lock, and may touch nothing but the job. */
    void (*run)(struct job *job);
    /*
     * Runs from the loop afterwards, exactly once, and frees the job. `status` is negative if `run`
     * was never called.
     */
    void (*finish)(struct job *job, int status);
    /*
     * Optional, for work that changes nothing and may hang. jobs_destroy() does not wait for such a
     * job: if it is running, its own thread frees it with this, and `finish` is not called.
     */
    void (*discard)(struct job *job);

    struct list node;
    pthread_t thread;
    int done_fd;
    _Atomic enum job_state state;
};

/* Jobs that share a limit on threads. */
struct job_lane {
    struct list running, waiting;
    unsigned threads;
};

struct jobs {
    struct loop *loop;
    struct watch done;
    /* Two, so that lookups that hang on a dead name server hold up no sync. */
    struct job_lane essential, discardable;
};

void jobs_init(struct jobs *jobs, struct loop *loop);

/* Finishes every job, and waits for those that are running, unless they have `discard`. */
void jobs_destroy(struct jobs *jobs);

/* On failure, neither of the job's functions is called. */
int job_start(struct jobs *jobs, struct job *job);

/* A job that still waits for a thread is finished at once; one that runs goes on. */
void job_cancel(struct job *job);

static inline bool jobs_are_running(const struct jobs *jobs)
{
    return jobs->essential.threads || jobs->discardable.threads;
}

/* Starts a thread that no signal of the program's is delivered to. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
