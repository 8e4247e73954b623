/* SPDX-License-Identifier: BSD-3-Clause */
/* Helpers on the adapter: ids, the check that it is usable, and watching its descriptors. */
#include "verbs/adapter.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "base/fd.h"

uint32_t adapter_new_id(struct adapter *adapter)
{
    do
        adapter->last_id++;
    while (!adapter->last_id || map_get(&adapter->qps, adapter->last_id) ||
           map_get(&adapter->shared_queues, adapter->last_id));
    return adapter->last_id;
}

int adapter_check_usable(const struct adapter *adapter)
{
    return adapter->unusable ? FAIL(WEFT_E_UNSUPPORTED, "%s", adapter->unusable) : 0;
}

/* The descriptor is tracked, so that a child of fork() closes it. */
int adapter_watch(struct adapter *adapter, struct watch *watch, int fd,
                  void (*ready)(struct watch *watch, uint32_t events))
{
    *watch = (struct watch){ .fd = fd, .ready = ready };
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || fd_track(fd) < 0)
        return fail_errno("watch the RDMA device");
    return loop_watch(&adapter->context->loop, watch, EPOLLIN);
}

void adapter_unwatch(struct adapter *adapter, struct watch *watch)
{
    loop_watch(&adapter->context->loop, watch, 0);
    if (watch->ready)
        fd_untrack(watch->fd);
    watch->ready = NULL;
}
