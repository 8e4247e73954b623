/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens a library's Weft context, and turns Weft's statuses into errno values. */
#include "engine.h"

#include "log.h"

#include <stdlib.h>
#include <unistd.h>

static int errno_of(int status)
{
    switch (status) {
    case WEFT_E_NO_MEMORY:
    case WEFT_E_LIMIT:
        return ENOMEM;
    case WEFT_E_NO_FILES:
        return EMFILE;
    case WEFT_E_IN_USE:
        return EADDRINUSE;
    case WEFT_E_ADDRESS:
        return EADDRNOTAVAIL;
    case WEFT_E_KEY_FILE:
    case WEFT_E_DENIED:
        return EACCES;
    case WEFT_E_STALE: /* the context is that of the parent of a fork() */
        return EBADF;
    case WEFT_E_SYSTEM:
        return EIO;
    default:
        return EINVAL;
    }
}

int engine_refusal(int status, const char *action)
{
    return REFUSE(errno_of(status), "cannot %s: %s", action, weft_last_error());
}

int engine_lock_failed(int cancel_state)
{
    if (cancel_state != ENGINE_STATE_KEPT)
        pthread_setcancelstate(cancel_state, NULL);
    return REFUSE(EBADF, "the object was inherited through fork(); create it in this process");
}

static struct engine *open_engine(size_t size, void (*handler)(const weft_event *, void *))
{
    /* Neither verbs nor ucx: both would load this library. With a key, tcp means tls. */
    const weft_options options = { .size = sizeof options, .transports = "shm,tcp" };
    struct engine *engine = calloc(1, size);
    if (!engine)
        return NULL;

    const weft_queue_options handled = { .size = sizeof handled,
                                         .handler = handler,
                                         .user = engine };
    engine->cancel_state = ENGINE_UNLOCKED;
    if (gettid() == getpid())
        engine->main_thread = pthread_self();
    int status = weft_open(&options, &engine->context, NULL);
    if (status == 0)
        status = weft_queue_open(engine->context, &handled, &engine->queue);
    if (status == 0)
        return engine;
    int error = engine_refusal(status, "start weft0");
    weft_close(engine->context);
    free(engine);
    errno = error;
    return NULL;
}

struct engine *engine_get(struct engine_slot *slot, size_t size,
                          void (*handler)(const weft_event *event, void *engine))
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&slot->mutex);
    if (!slot->engine)
        slot->engine = open_engine(size, handler);
    struct engine *engine = slot->engine;
    pthread_mutex_unlock(&slot->mutex);
    pthread_setcancelstate(cancel_state, NULL);
    return engine;
}

void engine_flush(struct engine_slot *slot)
{
    if (pthread_mutex_trylock(&slot->mutex))
        return;
    struct engine *engine = slot->engine;
    pthread_mutex_unlock(&slot->mutex);
    if (!engine || weft_lock(engine->context) < 0)
        return;
    /* The lock is held already if a signal handler has called exit() within this thread's call. */
    if (engine->cancel_state == ENGINE_UNLOCKED) {
        weft_poll(engine->queue, NULL, 0);
        weft_queue_arm(engine->queue);
    }
    weft_unlock(engine->context);
}
