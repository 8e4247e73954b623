/* SPDX-License-Identifier: BSD-3-Clause */
/* Event channels, and the events that wait in them. */
#include "cm.h"

#include <stdlib.h>

struct channel *channel_create(struct engine *engine)
{
    struct channel *channel = malloc(sizeof *channel);
    int fd = channel ? mailbox_open(&channel->events, sizeof(struct event)) : -1;

    if (fd < 0) {
        free(channel);
        return NULL;
    }
    channel->cm.fd = fd;
    channel->engine = engine;
    channel->references = 1;
    return channel;
}

void channel_release(struct channel *channel)
{
    if (--channel->references == 0 && mailbox_close(&channel->events))
        free(channel);
}

static int release_for_program(struct channel *channel)
{
    channel_release(channel);
    return 0;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    struct engine *engine = channel ? channel_of(channel)->engine : NULL;

    if (engine)
        (void)LOCKED(engine, release_for_program(channel_of(channel)));
}

int event_put(const struct event *event)
{
    return mailbox_put(&channel_of(event->owner->cm.channel)->events, event) ? 0 : ENOMEM;
}

int event_raise(struct id *id, enum rdma_cm_event_type type, int status, const struct terms *terms)
{
    return event_put(&(struct event){ .cm = { &id->cm, .event = type, .status = status },
                                      .owner = id,
                                      .terms = terms ? *terms : (struct terms){ 0 } });
}

void request_reject(weft_request *request, uint8_t reason, const struct terms *terms)
{
    struct terms answer = terms ? *terms : (struct terms){ TERMS_MAGIC };

    answer.reason = reason;
    weft_reject(request, &answer, sizeof answer);
}

static bool is_owned_by(const void *event, const void *id)
{
    return ((const struct event *)event)->owner == id;
}

void event_move_all(struct id *id, struct channel *channel)
{
    struct mailbox *from = &channel_of(id->cm.channel)->events;

    for (size_t i = 0; i < from->events.count; i++) {
        const struct event *event = ring_at(&from->events, i);
        bool is_dropped = event->owner == id && (!channel || !mailbox_put(&channel->events, event));

        if (is_dropped && event->request)
            request_reject(event->request, REJECTED_BY_PROGRAM, NULL);
    }
    mailbox_remove_if(from, is_owned_by, id);
}

EXPORT int write_event(struct rdma_cm_id *id, int type, int status,
                       uint64_t arg) __asm__("rdma_write_cm_event");

int write_event(struct rdma_cm_id *id, int type, int status, uint64_t arg)
{
    struct event event = { .cm = { id, .event = (enum rdma_cm_event_type)type, .status = status },
                           .owner = id_of(id) };

    if (type != EVENT_USER)
        return result_of(REFUSE(EINVAL, "a program can write only RDMA_CM_EVENT_USER"));
    memcpy(&event.cm.param, &arg, sizeof arg);
    return result_of(LOCKED(event.owner->engine, event_put(&event)));
}

const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAME(name) "RDMA_CM_EVENT_" #name
    static const char *const names[] = {
        NAME(ADDR_RESOLVED),     NAME(ADDR_ERROR),       NAME(ROUTE_RESOLVED), NAME(ROUTE_ERROR),
        NAME(CONNECT_REQUEST),   NAME(CONNECT_RESPONSE), NAME(CONNECT_ERROR),  NAME(UNREACHABLE),
        NAME(REJECTED),          NAME(ESTABLISHED),      NAME(DISCONNECTED),   NAME(DEVICE_REMOVAL),
        NAME(MULTICAST_JOIN),    NAME(MULTICAST_ERROR),  NAME(ADDR_CHANGE),    NAME(TIMEWAIT_EXIT),
        NAME(ADDRINFO_RESOLVED), NAME(ADDRINFO_ERROR),   NAME(USER),
    };
    return (size_t)event < COUNT_OF(names) ? names[event] : "UNKNOWN EVENT";
}
