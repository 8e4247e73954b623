/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The rdma_cm event channel: dispatching its events, and replacing it when the process's
 * credentials change, as when a server drops root.
 *
 * The kernel accepts commands on a channel only from the credentials object that opened it, and
 * after a change each thread has a separate object. So a thread that gets EACCES opens a new
 * channel and migrates the connections to it. A listener cannot migrate, since its pending
 * connection requests would stay behind. The listener is closed, and new peers fall back to links.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "verbs/cm.h"

#include <rdma/rdma_cma_abi.h>

enum { EVENTS_PER_CALL = 32 };

/* Initialises the header of a raw rdma_ucm command. `in` is the length without the header. */
#define COMMAND(type, name, response_size)                                                         \
    .cmd = (name), .in = sizeof(type) - sizeof(struct ucma_abi_cmd_hdr), .out = (response_size)

static struct rdma_event_channel *open_cm_channel(void)
{
    fd_reserve_stdio();
    struct rdma_event_channel *channel = rdma_create_event_channel();
    fd_release_stdio();
    return channel;
}

static bool write_ucma_command(int fd, const void *bytes, size_t size)
{
    return write(fd, bytes, size) == (ssize_t)size;
}

static void reject_raw_request(int fd, int old_fd, uint32_t id)
{
    struct cm_control control = cm_control(WEFT_E_REFUSED);
    struct ucma_abi_migrate_resp moved;
    struct ucma_abi_migrate_id migrate = {
        COMMAND(struct ucma_abi_migrate_id, UCMA_CMD_MIGRATE_ID, sizeof moved),
        .response = (uintptr_t)&moved, .id = id, .fd = (uint32_t)old_fd
    };
    struct ucma_abi_reject reject = { COMMAND(struct ucma_abi_reject, UCMA_CMD_REJECT, 0), .id = id,
                                      .private_data_len = sizeof control };
    memcpy(reject.private_data, &control, sizeof control);
    if (write_ucma_command(fd, &migrate, sizeof migrate))
        write_ucma_command(fd, &reject, sizeof reject);
}

/*
 * Closes a listener whose channel was opened under other credentials.
 *
 * If the old channel were simply closed, a peer with a pending request would see a rejection by the
 * program, and would not fall back to a link. So each pending request is rejected with
 * WEFT_E_REFUSED. librdmacm cannot reach these requests, so raw commands go to the kernel. After
 * that rdma_destroy_id() would block for ever, so the listener's rdma_cm_id is leaked.
 */
static void close_foreign_listener(struct rdma_cm_id *listener)
{
    int old_fd = listener->channel->fd;
    struct ucma_abi_event_resp event = { 0 };
    struct ucma_abi_get_event get = { COMMAND(struct ucma_abi_get_event, UCMA_CMD_GET_EVENT,
                                              sizeof event),
                                      .response = (uintptr_t)&event };
    struct rdma_event_channel *channel = open_cm_channel();
    if (!channel)
        return;
    if (fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0 && rdma_migrate_id(listener, channel) == 0)
        while (write_ucma_command(channel->fd, &get, sizeof get))
            if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
                reject_raw_request(channel->fd, old_fd, event.id);
    rdma_destroy_event_channel(channel);
}

/* Closes the listeners, and migrates unanswered requests. False if a request did not migrate. */
static bool migrate_listening_side(struct adapter *adapter, struct rdma_event_channel *channel)
{
    bool moved_all = true;
    for (struct list *node = NULL; (node = list_pop(&adapter->ports));) {
        struct cm_port *port = CONTAINER_OF(node, struct cm_port, member);
        close_foreign_listener(port->id);
        port->id = NULL;
    }
    LIST_FOR_EACH (node, &adapter->requests)
        moved_all &=
            rdma_migrate_id(CONTAINER_OF(node, struct cm_request, member)->id, channel) == 0;
    return moved_all;
}

/*
 * Returns false if an id did not migrate. That id still points to the old channel, which must then
 * stay open.
 */
static bool migrate_ids(struct adapter *adapter, struct rdma_event_channel *channel)
{
    bool moved_all = migrate_listening_side(adapter, channel);
    for (size_t i = 0; i < adapter->qps.capacity; i++) {
        const struct qp *qp = adapter->qps.entries[i].value;
        if (qp && qp->cm && rdma_migrate_id(qp->cm, channel) < 0)
            moved_all = false;
    }
    return moved_all;
}

void cm_ensure_channel(struct adapter *adapter)
{
    struct rdma_event_channel *old = adapter->cm;
    /* An empty command always fails, but with EACCES only if the credentials differ. */
    if (write_ucma_command(old->fd, "", 0) || errno != EACCES)
        return;
    if (!adapter->unusable) {
        adapter->unusable = "the process has changed its user or groups, and the kernel ties RDMA "
                            "to those that opened it; open the context after the change";
        log_line(&adapter->context->settings.log, LOG_WARN, "verbs takes no new connections: %s",
                 adapter->unusable);
    }
    adapter_unwatch(adapter, &adapter->cm_watch);
    struct rdma_event_channel *channel = open_cm_channel();
    if (!channel)
        return;
    if (migrate_ids(adapter, channel))
        rdma_destroy_event_channel(old);
    adapter->cm = channel;
    adapter_watch(adapter, &adapter->cm_watch, channel->fd, cm_on_events);
}

static bool dispatch_cm_event(struct adapter *adapter)
{
    struct rdma_cm_event *raw = NULL;
    if (rdma_get_cm_event(adapter->cm, &raw) < 0)
        return false;
    struct cm_event event = {
        .type = raw->event, .status = raw->status, .id = raw->id, .peer = raw->param.conn
    };
    if (event.peer.private_data_len)
        memcpy(event.data, event.peer.private_data, event.peer.private_data_len);
    rdma_ack_cm_event(raw);

    struct cm_owner *owner = event.id->context; /* a request's new id has the listener's context */
    owner->on_event(owner, &event);
    return true;
}

void cm_on_events(struct watch *watch, uint32_t events)
{
    struct adapter *adapter = CONTAINER_OF(watch, struct adapter, cm_watch);
    (void)events;
    cm_ensure_channel(adapter);
    for (int count = 0; count < EVENTS_PER_CALL && dispatch_cm_event(adapter); count++)
        continue;
}
