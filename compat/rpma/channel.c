/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues events for the program, and wakes it. */
#include "channel.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

void channel_init(struct channel *channel, struct rpma_peer *peer, struct ring events)
{
    *channel = (struct channel){ .peer = peer, .events = events, .pushed.interruptible = true };
}

void channel_destroy(struct channel *channel)
{
    condition_close(&channel->pushed);
    event_fd_close(&channel->event_fd);
    ring_free(&channel->events);
}

void *channel_push(struct channel *channel)
{
    void *event = ring_push(&channel->events);

    if (event) {
        event_fd_signal(&channel->event_fd);
        condition_signal(&channel->pushed);
    }
    return event;
}

void *channel_pop(struct channel *channel)
{
    void *event = ring_pop(&channel->events);

    if (channel->events.count == 0)
        event_fd_clear(&channel->event_fd);
    else
        condition_signal(&channel->pushed);
    return event;
}

bool channel_must_block(struct channel *channel)
{
    if (channel->events.count == 0)
        peer_progress(channel->peer);
    return channel->events.count == 0 && !event_fd_is_nonblocking(&channel->event_fd);
}

/*
 * librpma waits in read(), which the kernel restarts after a handler with SA_RESTART. Weft does not
 * report which signal interrupted a wait, so the wait resumes only if every installed handler has
 * SA_RESTART. Handlers of faults cannot have interrupted it, and do not count.
 */
static bool handlers_ask_for_restart(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
                        number == SIGILL || number == SIGABRT || number == SIGTRAP;

        if (!is_fault && sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN && !(action.sa_flags & SA_RESTART))
            return false;
    }
    return true;
}

int channel_block(struct channel *channel)
{
    int status = 0;

    while (channel->events.count == 0 && status == 0) {
        status = condition_wait(&channel->pushed, channel->peer->context, WEFT_FOREVER);
        if (status == WEFT_E_STALE)
            return FAIL(RPMA_E_PROVIDER,
                        "another thread deleted the object that this one waited on");
        if (status == WEFT_E_SIGNAL && handlers_ask_for_restart())
            status = 0;
    }
    if (status == 0)
        return 0;
    int error = status == WEFT_E_SIGNAL ? RPMA_E_PROVIDER : FAIL_NATIVE(status);
    channel_unlock(channel);
    if (status == WEFT_E_SIGNAL)
        errno = EINTR;
    return error;
}

int channel_await(struct channel *channel)
{
    if (channel_must_block(channel))
        return channel_block(channel);
    if (channel->events.count)
        return 0;
    channel_unlock(channel);
    return RPMA_E_NO_EVENT;
}

void channel_wait_until(struct channel *channel, const bool *done)
{
    int status = 0;

    condition_close(&channel->pushed);
    while (!*done && (status == 0 || status == WEFT_E_SIGNAL))
        status = condition_wait(&channel->pushed, channel->peer->context, WEFT_FOREVER);
}

void channel_unlock(struct channel *channel)
{
    if (channel->event_fd.has_fd)
        weft_queue_arm(channel->peer->queue);
    peer_unlock(channel->peer);
}

int channel_get_fd(const struct channel *const_channel, int *fd)
{
    struct channel *channel = (struct channel *)const_channel;
    int error = peer_lock(channel->peer);
    if (error)
        return error;

    int result = event_fd_get(&channel->event_fd);
    if (result < 0)
        error = FAIL(RPMA_E_PROVIDER, "cannot make a descriptor: %s", strerror(errno));
    else
        *fd = result;
    channel_unlock(channel);
    return error;
}
