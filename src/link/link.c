/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating and freeing a link, and closing it when it is idle. */
#include "link/link.h"

#include "link/direct.h"

#define IDLE_TIMEOUT (5 * SECOND)

struct link *link_create(struct links *links, const struct link_role *role)
{
    struct link *link = calloc(1, sizeof *link);
    struct route *route = calloc(1, sizeof *route);
    if (!link || !route) {
        free(link);
        free(route);
        return NULL;
    }
    link->context = links->context;
    link->links = links;
    link->role = role;
    link->dialler = role->dials;
    link->version = WIRE_OLDEST_VERSION;
    link->route = route_hold(route);
    list_init(&link->turns);
    list_init(&link->departing);
    list_init(&link->unsent);
    list_init(&link->pending_connects);
    list_append(&links->all, &link->member);
    links->accepted += !link->dialler;
    link->made_at = clock_now();
    return link;
}

void link_destroy(struct link *link)
{
    link->role->release(link);
    direct_forget_all(link);
    if (link->pipe)
        link->pipe->ops->close(link->pipe);
    link_drop_control(link);
    map_free(&link->channels);
    timer_stop(&link->timer);
    route_release(link->route);
    list_remove(&link->member);
    link->links->accepted -= !link->dialler;
    free(link);
}

static void close_if_idle(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    if (link->channels.count)
        return;
    if (link_is_drained(link))
        link_destroy(link);
    else
        link_start_idle_timer(link);
}

void link_start_idle_timer(struct link *link)
{
    if (link->dialler && !link->channels.count)
        loop_start_timer(&link->context->loop, &link->timer,
                         link->retired ? IDLE_TIMEOUT / 100 : IDLE_TIMEOUT, close_if_idle);
}
