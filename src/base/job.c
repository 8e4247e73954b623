/* SPDX-License-Identifier: BSD-3-Clause */
/* Jobs and their threads. */
#include "base/job.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "base/fd.h"

enum { MAX_THREADS = 16 };

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == EAGAIN)
        return FAIL(WEFT_E_NO_MEMORY, "cannot start a thread: out of memory or threads; raise "
                                      "ulimit -u, or the container's limit on pids");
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
    STORE_RELEASE(job->done, true);
    fd_raise(job->done_fd); /* the job outlives this thread: finishing it joins first */
    return NULL;
}

static int launch(struct jobs *jobs, struct job *job)
{
    job->done_fd = jobs->done.fd;
    atomic_init(&job->done, false);
    int status = thread_start(&job->thread, "weft-job", run_job, job);
    if (status < 0)
        return status;
    list_append(&jobs->running, &job->node);
    jobs->threads++;
    return 0;
}

static void join(struct jobs *jobs, struct job *job)
{
    pthread_join(job->thread, NULL);
    list_remove(&job->node);
    jobs->threads--;
    job->finish(job, 0);
}

static void collect(struct watch *done, uint32_t events)
{
    struct jobs *jobs = CONTAINER_OF(done, struct jobs, done);
    (void)events;
    fd_lower(done->fd);
    LIST_FOR_EACH (node, &jobs->running) {
        struct job *job = CONTAINER_OF(node, struct job, node);
        if (LOAD_ACQUIRE(job->done))
            join(jobs, job);
    }
    while (jobs->threads < MAX_THREADS && !list_empty(&jobs->waiting)) {
        struct job *job = CONTAINER_OF(list_pop(&jobs->waiting), struct job, node);
        int status = launch(jobs, job);
        if (status < 0)
            job->finish(job, status);
    }
}

int job_start(struct jobs *jobs, struct job *job)
{
    if (jobs->done.fd < 0)
        jobs->done.fd = fd_open_flag();
    if (jobs->done.fd < 0)
        return fail_errno("create an eventfd");
    int status = loop_watch(jobs->loop, &jobs->done, EPOLLIN);
    if (status < 0)
        return status;
    /* A job that starts its successor must not keep its thread from those that wait. */
    if (jobs->threads < MAX_THREADS && list_empty(&jobs->waiting))
        return launch(jobs, job);
    list_append(&jobs->waiting, &job->node);
    return 0;
}

void jobs_init(struct jobs *jobs, struct loop *loop)
{
    *jobs = (struct jobs){ .loop = loop, .done = { .fd = -1, .ready = collect } };
    list_init(&jobs->running);
    list_init(&jobs->waiting);
}

void jobs_destroy(struct jobs *jobs)
{
    /* Finishing one may start another. */
    while (!list_empty(&jobs->running) || !list_empty(&jobs->waiting)) {
        if (!list_empty(&jobs->running)) {
            join(jobs, CONTAINER_OF(jobs->running.next, struct job, node));
            continue;
        }
        struct job *job = CONTAINER_OF(list_pop(&jobs->waiting), struct job, node);
        job->finish(job, fail_with(WEFT_E_CANCELLED));
    }
    loop_close_watch(jobs->loop, &jobs->done);
}
