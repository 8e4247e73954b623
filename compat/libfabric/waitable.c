/* SPDX-License-Identifier: BSD-3-Clause */
/* Lets threads and event loops wait for a queue or a counter. */
#include "background.h"
#include "condition.h"
#include "provider.h"

#include <stdlib.h>

/* Each waiting thread has a condition of its own, so that one change can wake them all. */
struct sleeper {
    struct sleeper *next;
    struct condition condition;
    bool is_taken;
};

#define NO_DEADLINE INT64_MAX

int waitable_init(struct waitable *waitable, struct fabric *fabric, enum fi_wait_obj kind)
{
    if (kind != FI_WAIT_NONE && kind != FI_WAIT_UNSPEC && kind != FI_WAIT_FD &&
        kind != FI_WAIT_YIELD)
        return fail(-FI_ENOSYS, "this wait object is not offered; use FI_WAIT_FD");
    *waitable =
        (struct waitable){ .fabric = fabric, .kind = kind == FI_WAIT_UNSPEC ? FI_WAIT_FD : kind };
    return 0;
}

void waitable_close(struct waitable *waitable)
{
    while (waitable->sleepers) {
        struct sleeper *sleeper = waitable->sleepers;
        waitable->sleepers = sleeper->next;
        condition_close(&sleeper->condition);
        free(sleeper);
    }
    event_fd_close(&waitable->event_fd);
}

NOINLINE void waitable_wake_all(struct waitable *waitable)
{
    /* Only fi_trywait() clears the descriptor, so a program that polls makes no system call. */
    if (!waitable->event_fd.signalled)
        event_fd_signal(&waitable->event_fd);
    for (struct sleeper *sleeper = waitable->sleepers; sleeper; sleeper = sleeper->next)
        condition_signal(&sleeper->condition);
}

int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : monotonic_us() + timeout_ms * INT64_C(1000);
}

static struct sleeper *find_free_sleeper(struct waitable *waitable)
{
    struct sleeper **link = &waitable->sleepers;

    while (*link && (*link)->is_taken)
        link = &(*link)->next;
    if (!*link)
        *link = calloc(1, sizeof **link);
    return *link;
}

int waitable_sleep(struct waitable *waitable, int64_t deadline)
{
    int64_t timeout = deadline == NO_DEADLINE ? WEFT_FOREVER : deadline - monotonic_us();
    if (deadline != NO_DEADLINE && timeout <= 0)
        return -FI_EAGAIN;
    struct sleeper *sleeper = find_free_sleeper(waitable);
    if (!sleeper)
        return -FI_ENOMEM;

    sleeper->is_taken = true;
    int status = condition_wait(&sleeper->condition, waitable->fabric->context, timeout);
    sleeper->is_taken = false;
    return status == WEFT_E_TIMEOUT ? 0 : error_from_status(status);
}

int waitable_control(struct waitable *waitable, int command, void *argument)
{
    if (command == FI_GETWAITOBJ) {
        *(enum fi_wait_obj *)argument = waitable->kind;
        return 0;
    }
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    if (waitable->kind != FI_WAIT_FD)
        return fail(-FI_ENODATA, "the object has no descriptor; open it with FI_WAIT_FD");

    fabric_lock(waitable->fabric);
    int fd = event_fd_get(&waitable->event_fd);
    int error = fd < 0 ? -errno : 0;
    fabric_unlock(waitable->fabric);
    *(int *)argument = fd;
    return error;
}
