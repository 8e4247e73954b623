/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A request over RDMA that gets no answer may have been dropped, by a plain host or a firewall; or
 * the listener's program may only be slow to accept. To withdraw it would break that program. So a
 * scout sends probes, which the library answers by itself: first over a link, and then through the
 * adapter. The order matters, since a stock verbs program would take a probe for a request.
 */
#include "core/scout.h"

#include <string.h>

#include "base/text.h"
#include "core/conn.h"

#define CHECK_PERIOD (10 * MILLISECOND)
#define RDMA_TIMEOUT (500 * MILLISECOND)
#define SILENCE_LIFETIME (60 * SECOND) /* then RDMA gets another chance */
#define ANSWER_LIFETIME (10 * SECOND)
#define REFUSAL_LIFETIME (250 * MILLISECOND) /* the listener may be about to start */

enum scout_state { SCOUT_PROBES_LINK, SCOUT_PROBES_RDMA, SCOUT_FOUND_NO_RDMA, SCOUT_FOUND_NOTHING };

struct scout {
    struct list member;
    struct context *context;
    struct address address;
    enum scout_state state;
    int64_t expires; /* NEVER while it probes */
    weft_queue *queue;
    weft_conn *probe;
    struct timer check;
};

static void destroy(struct scout *scout)
{
    timer_stop(&scout->check);
    list_remove(&scout->member);
    free(scout);
}

static struct scout *find(struct context *context, const struct address *address)
{
    LIST_FOR_EACH (node, &context->scouts) {
        struct scout *scout = CONTAINER_OF(node, struct scout, member);
        if (scout->expires < clock_now())
            destroy(scout);
        else if (address_equal(&scout->address, address))
            return scout;
    }
    return NULL;
}

static void conclude(struct scout *scout, enum scout_state state, int64_t lifetime)
{
    weft_conn_close(scout->probe);
    weft_queue_close(scout->queue);
    scout->state = state;
    scout->expires = clock_after(lifetime);
}

static void check(struct timer *timer);

static void send_probe(struct scout *scout, enum scout_state state)
{
    const struct transport_list *allowed = &scout->context->settings.transports;
    struct transport_list chosen = { 0 };
    char names[WEFT_ADDRESS_SIZE], address[sizeof scout->address.host + sizeof "[]:65535"];
    for (size_t i = 0; i < allowed->count; i++)
        if (transport_is_pipe(allowed->names[i]) == (state == SCOUT_PROBES_LINK))
            chosen.names[chosen.count++] = allowed->names[i];
    transport_list_format(&chosen, names, sizeof names);
    text_format(address, sizeof address, strchr(scout->address.host, ':') ? "[%s]:%u" : "%s:%u",
                scout->address.host, scout->address.port);
    const weft_connect_options options = {
        .size = sizeof options,
        .transports = names,
        .probe = 1,
        .timeout_us = state == SCOUT_PROBES_RDMA ? RDMA_TIMEOUT : 0,
    };
    scout->state = state;
    if (weft_conn_open(scout->queue, NULL, &scout->probe) < 0 ||
        weft_connect(scout->probe, address, &options) < 0)
        conclude(scout, SCOUT_FOUND_NOTHING, REFUSAL_LIFETIME);
    else
        loop_start_timer(&scout->context->loop, &scout->check, CHECK_PERIOD, check);
}

static void check(struct timer *timer)
{
    struct scout *scout = CONTAINER_OF(timer, struct scout, check);
    const struct conn *probe = handle_object(scout->probe, HANDLE_CONN, scout->context->lock);
    if (probe->phase != PHASE_CLOSED) {
        loop_start_timer(&scout->context->loop, timer, CHECK_PERIOD, check);
    } else if (scout->state == SCOUT_PROBES_LINK && probe->status == WEFT_OK) {
        weft_conn_close(scout->probe);
        send_probe(scout, SCOUT_PROBES_RDMA);
    } else if (scout->state == SCOUT_PROBES_LINK) {
        conclude(scout, SCOUT_FOUND_NOTHING, REFUSAL_LIFETIME);
    } else if (probe->status == WEFT_E_TIMEOUT) {
        conclude(scout, SCOUT_FOUND_NO_RDMA, SILENCE_LIFETIME);
    } else {
        conclude(scout, SCOUT_FOUND_NOTHING, ANSWER_LIFETIME);
    }
}

bool scout_found_no_rdma(struct context *context, const struct address *address)
{
    const struct scout *scout = find(context, address);
    return scout && scout->state == SCOUT_FOUND_NO_RDMA;
}

void scout_start(struct context *context, const struct address *address)
{
    struct scout *scout = find(context, address) ? NULL : malloc(sizeof *scout);
    if (!scout)
        return;
    *scout = (struct scout){ .context = context, .address = *address, .expires = NEVER };
    list_append(&context->scouts, &scout->member);
    queue_create(context, NULL, &scout->queue);
    send_probe(scout, SCOUT_PROBES_LINK);
}

void scout_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->scouts)
        destroy(CONTAINER_OF(node, struct scout, member));
}
