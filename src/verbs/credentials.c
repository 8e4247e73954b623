/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Coping with a change of credentials, as when a server drops root. The kernel serves a channel of
 * rdma_cm only to the very credentials that opened it, and after a change each thread has its own.
 * So established connections move to a channel of whichever thread needs one. A listener cannot,
 * since its pending requests stay behind; it closes, and callers go on to links.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "verbs/cm.h"

#include <rdma/rdma_cma_abi.h>

/* The head of a command for the kernel, whose first 8 bytes it does not count. */
#define COMMAND(type, name, response_size)                                                         \
    .cmd = (name), .in = sizeof(type) - sizeof(struct ucma_abi_cmd_hdr), .out = (response_size)

static struct rdma_event_channel *open_channel(void)
{
    fd_reserve_stdio();
    struct rdma_event_channel *channel = rdma_create_event_channel();
    fd_release_stdio();
    return channel;
}

static bool command(int fd, const void *bytes, size_t size)
{
    return write(fd, bytes, size) == (ssize_t)size;
}

static void refuse(int fd, int old_fd, uint32_t id)
{
    struct cm_notice notice = cm_notice(WEFT_E_REFUSED);
    struct ucma_abi_migrate_resp moved;
    struct ucma_abi_migrate_id migrate = {
        COMMAND(struct ucma_abi_migrate_id, UCMA_CMD_MIGRATE_ID, sizeof moved),
        .response = (uintptr_t)&moved, .id = id, .fd = (uint32_t)old_fd
    };
    struct ucma_abi_reject reject = { COMMAND(struct ucma_abi_reject, UCMA_CMD_REJECT, 0), .id = id,
                                      .private_data_len = sizeof notice };
    memcpy(reject.private_data, &notice, sizeof notice);
    if (command(fd, &migrate, sizeof migrate))
        command(fd, &reject, sizeof reject);
}

/*
 * Just closing the old channel would look to a pending caller like the program's rejection, which
 * is final. librdmacm cannot reach those requests, so this speaks to the kernel itself. librdmacm
 * would then wait for ever to destroy the listener, so its record is abandoned.
 */
void cm_close_foreign_listener(struct rdma_cm_id *listener)
{
    int old_fd = listener->channel->fd;
    struct ucma_abi_event_resp event = { 0 };
    struct ucma_abi_get_event get = { COMMAND(struct ucma_abi_get_event, UCMA_CMD_GET_EVENT,
                                              sizeof event),
                                      .response = (uintptr_t)&event };
    struct rdma_event_channel *channel = open_channel();
    if (!channel)
        return;
    if (fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0 && rdma_migrate_id(listener, channel) == 0)
        while (command(channel->fd, &get, sizeof get))
            if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
                refuse(channel->fd, old_fd, event.id);
    rdma_destroy_event_channel(channel);
}

/* An id that fails to move keeps a pointer to the old channel, which must then stay. */
static bool move_ids(struct adapter *adapter, struct rdma_event_channel *channel)
{
    bool moved_all = listen_leave_channel(adapter, channel);
    for (size_t i = 0; i < adapter->qps.capacity; i++) {
        const struct qp *qp = adapter->qps.entries[i].value;
        if (qp && qp->cm && rdma_migrate_id(qp->cm, channel) < 0)
            moved_all = false;
    }
    return moved_all;
}

void cm_claim_channel(struct adapter *adapter)
{
    struct rdma_event_channel *old = adapter->cm;
    if (command(old->fd, "", 0) || errno != EACCES) /* any other error is for the empty command */
        return;
    if (!adapter->unusable) {
        adapter->unusable = "the process has changed its user or groups, and the kernel ties RDMA "
                            "to those that opened it; open the context after the change";
        log_line(&adapter->context->settings.log, LOG_WARN, "verbs takes no new connections: %s",
                 adapter->unusable);
    }
    adapter_unwatch(adapter, &adapter->cm_watch);
    struct rdma_event_channel *channel = open_channel();
    if (!channel)
        return;
    if (move_ids(adapter, channel))
        rdma_destroy_event_channel(old);
    adapter->cm = channel;
    adapter_watch(adapter, &adapter->cm_watch, channel->fd, cm_on_events);
}
