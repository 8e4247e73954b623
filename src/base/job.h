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
     * Optional, for work that has no side effects and may hang. jobs_destroy() does not wait for
     * such a job. If the job is still running then, its thread calls `discard` in place of
     * `finish`.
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
    /* Two lanes, so that lookups that hang on a dead name server cannot delay a sync. */
    struct job_lane essential, discardable;
};

void jobs_init(struct jobs *jobs, struct loop *loop);

/* Finishes every job, and waits for those that are running, unless they have `discard`. */
void jobs_destroy(struct jobs *jobs);

/* Starts the job, or queues it for a thread. On failure, none of the job's functions is called. */
int job_start(struct jobs *jobs, struct job *job);

/* Finishes a job that still waits for a thread, with WEFT_E_CANCELLED. A running job goes on. */
void job_cancel(struct job *job);

static inline bool jobs_are_running(const struct jobs *jobs)
{
    return jobs->essential.threads || jobs->discardable.threads;
}

/* Starts a thread with all signals blocked. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
