/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues events for the program, and counts its acknowledgements. */
#include "mailbox.h"

#include "log.h"

#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

int mailbox_open(struct mailbox *mailbox, size_t event_size)
{
    *mailbox = (struct mailbox){ .events.entry_size = event_size };
    return event_fd_get(&mailbox->descriptor);
}

bool mailbox_close(struct mailbox *mailbox)
{
    if (mailbox->takers)
        return false;
    event_fd_close(&mailbox->descriptor);
    ring_free(&mailbox->events);
    return true;
}

bool mailbox_put(struct mailbox *mailbox, const void *event)
{
    void *entry = ring_push(&mailbox->events);

    if (!entry) {
        log_warn("an event is lost: out of memory");
        return false;
    }
    memcpy(entry, event, mailbox->events.entry_size);
    event_fd_signal(&mailbox->descriptor);
    return true;
}

/* A waiter's read() resets the descriptor, so it is signalled again while events are left. */
static void update_descriptor(struct mailbox *mailbox)
{
    if (mailbox->events.count)
        event_fd_signal(&mailbox->descriptor);
    else
        event_fd_clear(&mailbox->descriptor);
}

static int await_event(struct mailbox *mailbox, struct engine *engine, void *event)
{
    for (eventfd_t count; engine_lock(engine) == 0;) {
        const void *oldest = ring_pop(&mailbox->events);
        int fd = mailbox->descriptor.fd;

        if (oldest) {
            memcpy(event, oldest, mailbox->events.entry_size);
            update_descriptor(mailbox);
            return 0;
        }
        engine_unlock(engine, 0);
        if (eventfd_read(fd, &count) < 0)
            break;
    }
    return errno;
}

static void count_taker_out(void *mailbox)
{
    ((struct mailbox *)mailbox)->takers--;
}

int mailbox_take(struct mailbox *mailbox, struct engine *engine, void *event)
{
    int error;

    mailbox->takers++;
    pthread_cleanup_push(count_taker_out, mailbox);
    error = await_event(mailbox, engine, event);
    pthread_cleanup_pop(true);
    return error;
}

void mailbox_remove_if(struct mailbox *mailbox, bool (*matches)(const void *event, const void *key),
                       const void *key)
{
    size_t before = mailbox->events.count;

    ring_remove_if(&mailbox->events, matches, key);
    if (mailbox->events.count != before)
        update_descriptor(mailbox);
}

void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *changed,
                            const uint32_t *acknowledged, uint32_t taken, const char *call)
{
    struct timespec warn_at;
    bool has_warned = false;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    clock_gettime(CLOCK_MONOTONIC, &warn_at);
    warn_at.tv_sec++;
    pthread_mutex_lock(mutex);
    while ((int32_t)(taken - *acknowledged) > 0) {
        if (has_warned)
            pthread_cond_wait(changed, mutex);
        else if ((has_warned = pthread_cond_clockwait(changed, mutex, CLOCK_MONOTONIC, &warn_at)))
            log_warn("an object cannot be destroyed until %u more of its events are passed to %s()",
                     taken - *acknowledged, call);
    }
    pthread_mutex_unlock(mutex);
    pthread_setcancelstate(cancel_state, NULL);
}

void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *changed, uint32_t *acknowledged,
                 uint32_t count)
{
    pthread_mutex_lock(mutex);
    *acknowledged += count;
    pthread_cond_broadcast(changed);
    pthread_mutex_unlock(mutex);
}
