/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The pscom drop-in's main header: the global state, its lock, and the tasks that run callbacks.
 * Unless a comment says otherwise, every internal function needs the lock.
 *
 * Files, in order. Each calls only those listed before it.
 *   log.c           the log
 *   settings.c      the PSP_* environment variables
 *   transport.c     Weft's transports as pscom's connection types
 *   endpoint.c      endpoint strings, host names and ports
 *   node.c          this host's node id
 *   fd.c            pscom_readall() and pscom_writeall()
 *   text.c          texts for states, errors and connections
 *   library.c       the global state, the Weft context and the task queue
 *   dump.c          prints the state for debugging
 *   mask.c          a socket's mask of connection types
 *   region.c        the table of registered regions
 *   request.c       creates, completes and cancels requests
 *   message.c       buffered messages and their queues
 *   connection.c    creates, ends and frees connections
 *   refusal.c       handles invalid requests
 *   match.c         matches messages with receives
 *   placement.c     chooses the buffers for an arriving message
 *   bounce.c        receives through bounce buffers, for RDMA adapters
 *   input.c         handles completed receives: parks and delivers messages
 *   hello.c         the private data of the handshake
 *   dial.c          starts outgoing connects
 *   send.c          sends messages
 *   target.c        serves RMA operations
 *   origin.c        posts RMA operations
 *   disconnect.c    closes connections for the program
 *   handshake.c     accepts, rejects and establishes connections
 *   progress.c      polls and dispatches Weft's events; the waiting calls
 *   receive.c       posts receives, and probes
 *   connect.c       pscom_connect()
 *   registration.c  registers memory, and packs keys
 *   group.c         broadcast and barrier
 *   listen.c        a socket's listener
 *   shutdown.c      closes sockets, also at exit
 *   init.c          pscom_init()
 *   socket.c        opens and names sockets
 * Upcalls: target_accept.
 * Receiving an RMA operation sends a response, and a send on a loopback connection is received at
 * once, so receiving and sending depend on each other.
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

/* FLATTEN inlines a short message's whole path; NOINLINE and COLD keep slow paths out of it. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))

/* Without hints, gcc takes a fast path behind many checks for cold, and optimises it for size. */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum { MILLISECOND = 1000, SECOND = 1000 * MILLISECOND }; /* times are in microseconds */

/*
 * A task is work deferred to the end of an API call or of a poll. Callbacks that may re-enter the
 * library run as tasks, so they never see a half-made change. `run` is entered and left with the
 * lock held, and drops the lock around the callback.
 */
struct task {
    STAILQ_ENTRY(task) link;
    void (*run)(struct task *task);
};

STAILQ_HEAD(tasks, task);
TAILQ_HEAD(requests, request);
TAILQ_HEAD(messages, message);
TAILQ_HEAD(connections, connection);

/* The posted receives and active probes for one connection, for one socket, or for any source. */
struct recv_queue {
    struct requests receives; /* oldest first */
    unsigned probes;
};

/* Identifies the thread that is polling Weft inside a pscom call, and so may match messages. */
struct poller {
    void *thread; /* or null; atomic: Weft's place callback reads it on any thread */
};

struct per_thread {
    unsigned nesting;         /* depth of nested callbacks */
    uint64_t seen_generation; /* library.generation at the end of the last pscom_wait_any() */
    int64_t idle_time;        /* time slept in pscom_wait_any() since the generation changed */
};

/*
 * The one instance is initialised by pscom_init(), and again in the child of a fork(). The first
 * socket opens the Weft context, and process exit closes it.
 *
 * `mutex` is "the lock". It guards this struct and all sockets, connections, messages and posted
 * requests, except fields marked atomic. It is used only after pscom_init_thread(), and is taken
 * before Weft's own lock. A thread drops it to run a task's callback, and to block.
 */
struct library {
    bool threaded; /* otherwise the lock is not used */
    weft_context *context;
    weft_queue *queue;    /* receives all of Weft's events; null until the first socket */
    weft_pool *pool;      /* see placement.c; null until a connection needs it */
    bool retry_placement; /* a message waiting in Weft can be placed now; atomic */
    bool matching;        /* recv_accept or default_recv is running, maybe under Weft's lock */
    struct tasks tasks;
    bool older_tasks_queued; /* behind a running callback; the outer call will run them */
    uint64_t generation;     /* incremented by every change that a thread may be waiting for */

    /*
     * Only one thread at a time polls Weft, which keeps the events in order. `polling` is set while
     * that thread waits without the lock; other waiting threads then sleep on `wake_up`.
     */
    bool polling;
    struct tasks after_poll; /* tasks that free connections, deferred until that wait ends */
    unsigned sleepers;
    struct poller locked_poller;   /* polls while holding the lock */
    struct poller unlocked_poller; /* has dropped the lock to block */
    struct per_thread only_thread; /* used unless `threaded` */

    struct recv_queue recv_queue;
    struct messages unexpected; /* in order of arrival */
    struct connections blocked; /* have parked messages, or data that need a buffer */
    bool retry_blocked;         /* a blocked connection may be able to continue */

    TAILQ_HEAD(, sock) sockets;
    TAILQ_HEAD(, conn_request) conn_requests; /* pending: not yet accepted or rejected */
    struct connections orphans; /* outlive their sockets, until the program closes them */

    struct request *spare_request; /* a freed request, cached for reuse unless `threaded` */

    unsigned unacknowledged; /* requests with this flag; atomic, as freeing takes no lock */
    int64_t acknowledge_by;  /* the deadline for acknowledging those requests, or 0 */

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

/* Avoids thread-local storage if possible: in a shared library, each access is a function call. */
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

/* Empties the state without freeing it, so a forked child leaves its parent's connections alone. */
void library_reset(void);

/* Opens the Weft context if there is none. False after logging why it could not. */
bool library_start(void);

NOINLINE void library_wake_threads(void);

/* Records a change that a thread may be waiting for, and wakes the waiting threads. */
static inline void library_notify(void)
{
    library.generation++;
    if (library.polling || library.sleepers)
        library_wake_threads();
}

/* Queues a task, which must not be queued already. */
static inline void library_defer(struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    STAILQ_INSERT_TAIL(&library.tasks, task, link);
}

/* Runs all queued tasks. Callbacks drop the lock, so any state may have changed on return. */
void library_run_tasks(void);

/*
 * Runs the tasks that the current API call has queued, unless older tasks are queued behind a
 * running callback. MPI's callbacks send and then post a receive, and the next callback must not
 * run between those two calls.
 */
NOINLINE void library_run_own_tasks(void);

/* Whether this thread is in a callback. */
bool library_in_task(void);

/* Ends an API call: runs the call's tasks, and releases the lock. */
static inline void library_leave(void)
{
    if (!STAILQ_EMPTY(&library.tasks))
        library_run_own_tasks();
    library_unlock();
}

/* ---- progress.c ---- */

/*
 * Dispatches Weft's events, waiting at most `timeout` for the first, and runs the tasks. Returns
 * whether anything happened.
 */
bool progress(int64_t timeout);

/* progress(0) for a call that programs spin on. With PSP_SCHED_YIELD, yields if idle. */
bool progress_poll(void);

/*
 * Call before a wait loop. Inside a callback, dispatches the events that are ready but runs no
 * task. A wait that is already satisfied, as for a short send, then lets no other callback run.
 */
void progress_begin_wait(void);

#endif
