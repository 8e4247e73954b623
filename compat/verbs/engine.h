/* SPDX-License-Identifier: BSD-3-Clause */
/* The Weft context that libibverbs, and likewise librdmacm, opens once in a process. */
#ifndef VERBS_ENGINE_H
#define VERBS_ENGINE_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <weft.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/*
 * An engine is opened on first use and never closed, since other threads may call the library while
 * the process exits. Its context's lock guards the library's objects. A child of fork() opens an
 * engine of its own; the objects that it inherits keep the parent's, which it cannot lock.
 */
struct engine {
    weft_context *context;
    weft_queue *queue; /* its handler gets every event */
    /*
     * A thread must not be cancelled inside Weft, so the lock turns cancellation off. That takes
     * two atomic instructions, which the main thread is spared: programs do not cancel it.
     */
    pthread_t main_thread; /* 0 if another thread opened the engine */
    int cancel_state;      /* of the thread in engine_lock(), to restore; or one of the two below */
};

enum { ENGINE_UNLOCKED = -1, ENGINE_STATE_KEPT = -2 };

/* Where a library keeps its engine. Zeroed but for the mutex, it is ready. */
struct engine_slot {
    pthread_mutex_t mutex;
    struct engine *engine;
};

/*
 * Returns the slot's engine. The first call opens it, as the first member of `size` zeroed bytes.
 * Null with errno set on failure.
 */
struct engine *engine_get(struct engine_slot *slot, size_t size,
                          void (*handler)(const weft_event *event, void *engine));

/* For the child of a fork(). */
static inline void engine_forget(struct engine_slot *slot)
{
    *slot = (struct engine_slot){ PTHREAD_MUTEX_INITIALIZER };
}

/* For the library's destructor: sends what Weft has held back, such as acknowledgements. */
void engine_flush(struct engine_slot *slot);

/* Logs why Weft's latest call failed with `status`. Sets errno to match, and returns it. */
int engine_refusal(int status, const char *action);

int engine_lock_failed(int cancel_state);

/* Returns 0 or an errno value. The lock is not recursive. */
static inline int engine_lock(struct engine *engine)
{
    int state = ENGINE_STATE_KEPT;

    if (!pthread_equal(pthread_self(), engine->main_thread))
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    if (weft_lock(engine->context) < 0)
        return engine_lock_failed(state);
    engine->cancel_state = state;
    return 0;
}

/* Runs the handler on pending events, and unlocks. Returns `error`, also in errno unless it is 0.
 */
static inline int engine_unlock(struct engine *engine, int error)
{
    int state = engine->cancel_state;

    engine->cancel_state = ENGINE_UNLOCKED;
    weft_unlock(engine->context);
    if (state != ENGINE_STATE_KEPT)
        pthread_setcancelstate(state, NULL);
    if (error)
        errno = error;
    return error;
}

/* Evaluates `call`, which gives 0 or an errno value, under the engine's lock. */
#define LOCKED(engine, call) (engine_lock(engine) ? errno : engine_unlock(engine, call))

#endif
