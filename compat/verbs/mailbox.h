/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Events for the program, behind a descriptor that acts as the kernel's does. It is readable while
 * there are events. A wait is a read(), so it obeys O_NONBLOCK, SA_RESTART and pthread_cancel().
 */
#ifndef VERBS_MAILBOX_H
#define VERBS_MAILBOX_H

#include "engine.h"
#include "event_fd.h"
#include "ring.h"

#include <stdatomic.h>

/* The lock of one engine guards it. */
struct mailbox {
    struct ring events;
    struct event_fd descriptor;
    atomic_uint takers; /* threads in mailbox_take(); needs no lock */
};

/* Returns the descriptor, or -1 with errno set. */
int mailbox_open(struct mailbox *mailbox, size_t event_size);

/*
 * Programs often leave a thread waiting when they destroy its channel, and the kernel lets it wait
 * on. If there is such a thread, this returns false, and the mailbox's memory must not be freed.
 */
bool mailbox_close(struct mailbox *mailbox);

/* Copies an event in. If memory is short, the event is lost, with a warning. */
bool mailbox_put(struct mailbox *mailbox, const void *event);

/*
 * Call it without the lock. Waits for an event, and copies it out. Returns 0 with the lock held, or
 * else an errno value.
 */
int mailbox_take(struct mailbox *mailbox, struct engine *engine, void *event);

/* Removes the events for which `matches` is true. */
void mailbox_remove_if(struct mailbox *mailbox, bool (*matches)(const void *event, const void *key),
                       const void *key);

/*
 * Blocks until `*acknowledged`, which `mutex` guards, has reached `taken`: an object may not be
 * freed while the program holds an event that names it. `call` acknowledges such an event.
 */
void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *changed,
                            const uint32_t *acknowledged, uint32_t taken, const char *call);

/* Adds to `*acknowledged`, and wakes await_acknowledgements(). */
void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *changed, uint32_t *acknowledged,
                 uint32_t count);

#endif
