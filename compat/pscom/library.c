/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's global state, its Weft context, and its queue of tasks. */
#include "library.h"

#include "log.h"
#include "transport.h"

/*
 * Calls nested deeper leave their tasks to an outer call, so callbacks cannot overflow the stack.
 */
enum { MAX_NESTING = 16 };

struct library library;

struct per_thread *library_thread_storage(void)
{
    static _Thread_local struct per_thread own;
    return &own;
}

/* ---- Tasks ---- */

void library_wake_threads(void)
{
    if (library.polling)
        weft_queue_interrupt(library.queue);
    pthread_cond_broadcast(&library.wake_up);
}

void library_run_tasks(void)
{
    struct per_thread *thread = library_thread();

    thread->nesting++;
    for (struct task *task = NULL; (task = STAILQ_FIRST(&library.tasks));) {
        STAILQ_REMOVE_HEAD(&library.tasks, link);
        library.older_tasks_queued = !STAILQ_EMPTY(&library.tasks);
        task->run(task);
        library_notify(); /* after the callback: a thread often waits for what it sets */
    }
    thread->nesting--;
}

void library_run_own_tasks(void)
{
    if (!library.older_tasks_queued && !library.matching && library_thread()->nesting < MAX_NESTING)
        library_run_tasks();
}

bool library_in_task(void)
{
    return library_thread()->nesting > 0;
}

/* ---- Life cycle ---- */

void library_reset(void)
{
    library = (struct library){ .threaded = library.threaded,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .wake_up = PTHREAD_COND_INITIALIZER };
    STAILQ_INIT(&library.tasks);
    STAILQ_INIT(&library.after_poll);
    TAILQ_INIT(&library.recv_queue.receives);
    TAILQ_INIT(&library.unexpected);
    TAILQ_INIT(&library.blocked);
    TAILQ_INIT(&library.sockets);
    TAILQ_INIT(&library.conn_requests);
    TAILQ_INIT(&library.orphans);
}

bool library_start(void)
{
    char list[TRANSPORT_LIST_SIZE];

    if (library.context)
        return true;
    weft_options options = { .size = sizeof options, .transports = transport_settings(list) };
    int status = weft_open(&options, &library.context, &library.queue);
    if (status == 0)
        return true;
    log_line(LOG_ERROR, "cannot start%s: %s",
             status != WEFT_E_KEY_FILE
                 ? " with the transports that PSP_SHM, PSP_TCP, PSP_OPENIB and PSP_UCP allow"
                 : "",
             weft_last_error());
    return false;
}
