/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting and ending the library, and running its tasks. */
#include "library.h"

#include <stdlib.h>
#include <time.h>

#include "log.h"
#include "settings.h"
#include "transport.h"

/* Deeper calls leave their tasks to an outer one, so a chain of callbacks cannot fill the stack. */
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
        library.tasks_claimed = !STAILQ_EMPTY(&library.tasks);
        task->run(task);
        library_announce(); /* only now: what a thread waits for is often the callback's doing */
    }
    thread->nesting--;
}

void library_run_own_tasks(void)
{
    if (!library.tasks_claimed && !library.matching && library_thread()->nesting < MAX_NESTING)
        library_run_tasks();
}

bool library_in_task(void)
{
    return library_thread()->nesting > 0;
}

/* ---- Life cycle ---- */

/* Also for the child of a fork(), which must leave its parent's connections alone. */
static void start_afresh(void)
{
    library = (struct library){ .threaded = library.threaded,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .wake_up = PTHREAD_COND_INITIALIZER };
    STAILQ_INIT(&library.tasks);
    STAILQ_INIT(&library.after_poll);
    TAILQ_INIT(&library.audience.receives);
    TAILQ_INIT(&library.unexpected);
    TAILQ_INIT(&library.waiting);
    TAILQ_INIT(&library.sockets);
    TAILQ_INIT(&library.callers);
    TAILQ_INIT(&library.orphans);
}

/* It is not if the program exits from inside recv_accept or default_recv. */
static bool lock_is_available(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (pthread_mutex_timedlock(&library.mutex, &limit) != 0)
        return false;
    pthread_mutex_unlock(&library.mutex);
    return true;
}

static void finish(void)
{
    if (!lock_is_available() || library.matching)
        return;
    pscom_close_socket(NULL);
    library_lock();
    if (library.context)
        weft_close(library.context);
    library.context = NULL;
    library.queue = NULL;
    library.pool = NULL;
    library_unlock();
}

static void initialise(void)
{
    start_afresh();
    settings_load();
    pthread_atfork(NULL, NULL, start_afresh);
    atexit(finish);
}

pscom_err_t pscom_init(int pscom_version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (pscom_version < PSCOM_VERSION - PSCOM_ABI_VERSION_MINOR || pscom_version > PSCOM_VERSION) {
        log_line(LOG_ALWAYS,
                 "the program was built for ABI 0x%04x, but this library has 0x%04x; build it "
                 "against pscom 6.0 without CUDA",
                 (unsigned)pscom_version, PSCOM_VERSION);
        return PSCOM_ERR_UNSUPPORTED_VERSION;
    }
    pthread_once(&once, initialise);
    return PSCOM_SUCCESS;
}

pscom_err_t pscom_init_thread(int pscom_version)
{
    if (!library.threaded)
        library.threaded = true;
    return pscom_init(pscom_version);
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

int pscom_is_cuda_enabled(void)
{
    return 0;
}
