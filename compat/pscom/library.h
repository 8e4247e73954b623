/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The state of the process, its lock, and the work that is put off until a call is about to return.
 * Unless a comment says otherwise, every internal function needs the lock.
 */
#ifndef PSCOM_LIBRARY_H
#define PSCOM_LIBRARY_H

#include <pscom.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>
#include <weft.h>

#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A short message's path is inlined into the calls that it passes; what it skips stays outside. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))

/* Behind a chain of checks, gcc would take that path for a rare one, and compile it for size. */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum { MILLISECOND = 1000, SECOND = 1000 * MILLISECOND }; /* times are in microseconds */

/*
 * Callbacks that may call the library are tasks, so that they never find it halfway through a
 * change. `run` is entered and left with the lock, and drops it around the callback.
 */
struct task {
    STAILQ_ENTRY(task) link;
    void (*run)(struct task *task);
};

STAILQ_HEAD(tasks, task);
TAILQ_HEAD(requests, request);
TAILQ_HEAD(messages, message);
TAILQ_HEAD(connections, connection);

/* Those who wait for messages from a connection, from a socket, or from anywhere. */
struct audience {
    struct requests receives; /* oldest first */
    unsigned probes;
};

/* The thread that is in a call on Weft during which messages may be matched. */
struct poller {
    void *thread; /* or null; atomic, since any thread that places asks whether it is that one */
};

/* What each thread has of its own. */
struct per_thread {
    unsigned nesting;   /* of callbacks */
    uint64_t news_seen; /* by its last pscom_wait_any() */
    int64_t idle_time;  /* spent in that call since the latest news */
};

struct library {
    bool threaded; /* otherwise the lock is not used */
    weft_context *context;
    weft_queue *queue; /* has every event; null until the first socket */
    weft_pool *pool;   /* places the messages; null until the first connection that uses it */
    bool ask_again;    /* a message that waits in Weft can be placed now; atomic */
    bool matching;     /* recv_accept or default_recv runs, perhaps under Weft's lock */
    struct tasks tasks;
    bool tasks_claimed; /* by a call that is in a callback now, and will run them after it */
    uint64_t news;      /* counts what a waiting thread may be waiting for */

    /* One thread at a time takes events, which keeps them in order; others wait for its news. */
    bool polling;
    struct tasks after_poll; /* would free what the events in that thread's hands may name */
    unsigned sleepers;
    struct poller locked_poller;   /* has kept the library's lock */
    struct poller unlocked_poller; /* has dropped it, to wait */
    struct per_thread only_thread; /* unless `threaded` */

    struct audience audience;
    struct messages unexpected; /* in order of arrival */
    struct connections waiting; /* whose input waits for a receive or a buffer */
    bool review_waiting;        /* some of them may be able to go on */

    TAILQ_HEAD(, sock) sockets;
    TAILQ_HEAD(, caller) callers; /* requests to connect that cannot be answered yet */
    struct connections orphans;   /* outlived their sockets, until the program closes them */

    struct request *spare_request; /* freed, and kept for the next; not if `threaded` */

    unsigned unheeded; /* requests with that flag; atomic, because freeing one takes no lock */
    int64_t heed_by;   /* when they count as overlooked, or 0 */

    struct {
        uint64_t receives, unexpected, probes;
    } counts;

    pthread_mutex_t mutex;
    pthread_cond_t wake_up;
};

extern struct library library;

static inline void library_lock(void)
{
    if (UNLIKELY(library.threaded))
        pthread_mutex_lock(&library.mutex);
}

static inline void library_unlock(void)
{
    if (UNLIKELY(library.threaded))
        pthread_mutex_unlock(&library.mutex);
}

NOINLINE struct per_thread *library_thread_storage(void);

/* Thread-local storage costs a shared library a call each time. */
static inline struct per_thread *library_thread(void)
{
    return library.threaded ? library_thread_storage() : &library.only_thread;
}

static inline void poller_begin(struct poller *poller)
{
    __atomic_store_n(&poller->thread, __builtin_thread_pointer(), __ATOMIC_RELAXED);
}

static inline void poller_end(struct poller *poller)
{
    __atomic_store_n(&poller->thread, NULL, __ATOMIC_RELAXED);
}

static inline bool poller_is_self(const struct poller *poller)
{
    return __atomic_load_n(&poller->thread, __ATOMIC_RELAXED) == __builtin_thread_pointer();
}

/* Opens the Weft context if there is none. False after logging why it could not. */
bool library_start(void);

NOINLINE void library_wake_threads(void);

static inline void library_announce(void)
{
    library.news++;
    if (library.polling || library.sleepers)
        library_wake_threads();
}

static inline void library_defer(struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    STAILQ_INSERT_TAIL(&library.tasks, task, link);
}

/* Anything may have changed when it returns. */
void library_run_tasks(void);

/*
 * Runs the tasks that this call has caused, unless older ones are due. Those wait for the callback
 * under way: MPI's callbacks send and then post receives, which the next one must not overtake.
 */
NOINLINE void library_run_own_tasks(void);

/* Whether this thread is in a callback. */
bool library_in_task(void);

/* Ends a call that library_lock() began. */
static inline void library_leave(void)
{
    if (!STAILQ_EMPTY(&library.tasks))
        library_run_own_tasks();
    library_unlock();
}

/* ---- progress.c ---- */

/* Handles Weft's events, waiting at most `timeout` for one, and runs the tasks. True if any. */
bool progress(int64_t timeout);

/* progress(0) for a call that programs spin on. It follows PSP_SCHED_YIELD. */
bool progress_poll(void);

/*
 * Begins a wait. In a callback, it handles the events that have come and runs no task, so that a
 * wait which is over already, as for a short send, lets no other callback in.
 */
void progress_begin_wait(void);

#endif
