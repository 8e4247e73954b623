/* SPDX-License-Identifier: BSD-3-Clause */
/* Jobs and their threads. */
#include "base/job.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "base/fd.h"

enum { MAX_THREADS = 16 };

/*
 * The default stack size follows ulimit -s. That can be too small for a handler, or too large to
 * map, or to lock after mlockall(). In all those cases the thread gets LEAST_STACK.
 */
static int create_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    enum { LEAST_STACK = 512 * KIB };
    pthread_attr_t attributes;
    size_t usual = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &usual);
    int error = usual > LEAST_STACK ? pthread_create(thread, NULL, run, argument) : EAGAIN;
    if (error == EAGAIN) {
        pthread_attr_setstacksize(&attributes, LEAST_STACK);
        error = pthread_create(thread, &attributes, run, argument);
    }
    pthread_attr_destroy(&attributes);
    return error;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = create_thread(thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == EAGAIN)
        return FAIL(WEFT_E_NO_MEMORY,
                    "cannot start a thread: out of memory or threads; raise "
                    "ulimit -u, the container's limit on pids or, after mlockall(), ulimit -l");
    if (error) {
        errno = error;
        return fail_errno("start a thread");
    }
    pthread_setname_np(*thread, name);
    return 0;
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->run(job);
    /*
     * The exchange publishes the results, and decides the race with detach_job() to free the job.
     */
    if (atomic_exchange(&job->state, JOB_DONE) == JOB_DETACHED)
        job->discard(job);
    else
        fd_signal(job->done_fd); /* the job is still valid: it is freed only after a join */
    return NULL;
}

static int launch_job(struct job_lane *lane, struct job *job)
{
    atomic_store(&job->state, JOB_RUNNING);
    int status = thread_start(&job->thread, "weft-job", run_job, job);
    if (status < 0)
        return status;
    list_append(&lane->running, &job->node);
    lane->threads++;
    return 0;
}

static void unlist_job(struct job_lane *lane, struct job *job)
{
    list_remove(&job->node);
    lane->threads--;
}

static void join_job(struct job *job)
{
    pthread_join(job->thread, NULL);
    job->finish(job, 0);
}

/* Makes the job's thread free the job. False if `run` has ended, so the thread must be joined. */
static bool detach_job(struct job *job)
{
    pthread_t thread = job->thread; /* after the exchange, the job may be freed */
    if (atomic_exchange(&job->state, JOB_DETACHED) == JOB_DONE)
        return false;
    pthread_detach(thread);
    return true;
}

static void collect_lane(struct job_lane *lane)
{
    LIST_FOR_EACH (node, &lane->running) {
        struct job *job = CONTAINER_OF(node, struct job, node);
        if (LOAD_ACQUIRE(job->state) == JOB_DONE) {
            unlist_job(lane, job);
            join_job(job);
        }
    }
    while (lane->threads < MAX_THREADS && !list_empty(&lane->waiting)) {
        struct job *job = CONTAINER_OF(list_pop(&lane->waiting), struct job, node);
        int status = launch_job(lane, job);
        if (status < 0)
            job->finish(job, status);
    }
}

static void collect_jobs(struct watch *done, uint32_t events)
{
    struct jobs *jobs = CONTAINER_OF(done, struct jobs, done);
    (void)events;
    fd_clear(done->fd);
    collect_lane(&jobs->essential);
    collect_lane(&jobs->discardable);
}

int job_start(struct jobs *jobs, struct job *job)
{
    struct job_lane *lane = job->discard ? &jobs->discardable : &jobs->essential;
    if (jobs->done.fd < 0)
        jobs->done.fd = fd_open_event();
    if (jobs->done.fd < 0)
        return fail_errno("create an eventfd");
    int status = loop_watch(jobs->loop, &jobs->done, EPOLLIN);
    if (status < 0)
        return status;
    job->done_fd = jobs->done.fd;
    atomic_init(&job->state, JOB_WAITING);
    /* A job that starts its successor must not overtake the jobs that wait for a thread. */
    if (lane->threads < MAX_THREADS && list_empty(&lane->waiting))
        return launch_job(lane, job);
    list_append(&lane->waiting, &job->node);
    return 0;
}

void job_cancel(struct job *job)
{
    if (LOAD_RELAXED(job->state) != JOB_WAITING)
        return;
    list_remove(&job->node);
    job->finish(job, WEFT_E_CANCELLED);
}

static void init_lane(struct job_lane *lane)
{
    list_init(&lane->running);
    list_init(&lane->waiting);
}

void jobs_init(struct jobs *jobs, struct loop *loop)
{
    *jobs = (struct jobs){ .loop = loop, .done = { .fd = -1, .ready = collect_jobs } };
    init_lane(&jobs->essential);
    init_lane(&jobs->discardable);
}

static void empty_lane(struct job_lane *lane)
{
    /* Finishing a job may start another. */
    while (!list_empty(&lane->running) || !list_empty(&lane->waiting)) {
        if (list_empty(&lane->running)) {
            struct job *job = CONTAINER_OF(list_pop(&lane->waiting), struct job, node);
            job->finish(job, fail_with(WEFT_E_CANCELLED));
            continue;
        }
        struct job *job = CONTAINER_OF(lane->running.next, struct job, node);
        unlist_job(lane, job);
        if (!job->discard || !detach_job(job))
            join_job(job);
    }
}

void jobs_destroy(struct jobs *jobs)
{
    empty_lane(&jobs->essential);
    empty_lane(&jobs->discardable);
    loop_close_watch(jobs->loop, &jobs->done);
}
