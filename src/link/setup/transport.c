/* SPDX-License-Identifier: BSD-3-Clause */
/* The link transport of a context: its table, and the slots that concern all its links. */
#include "link/credit.h"
#include "link/direct.h"
#include "link/setup/accept.h"
#include "link/setup/dial.h"
#include "link/setup/handshake.h"
#include "stats/snapshot.h"

static struct links *links_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct links, transport);
}

static int check_pipe(const char *name, const struct settings *settings,
                      char summary[WEFT_TEXT_SIZE])
{
    text_copy(summary, WEFT_TEXT_SIZE, pipe_named(name)->summary);
    return pipe_named(name)->check(settings);
}

static void report_link_limits(const struct reporter *reporter)
{
    report_limit(reporter, "window", WIRE_WINDOW,
                 "bytes of a connection that can wait for receives");
    report_limit(reporter, "waiting bytes", DEFAULT_WAITING_BYTES,
                 "the same for a context, by default; then further windows are narrow");
    report_limit(reporter, "narrow window", WIRE_MIN_WINDOW, "bytes that any connection can have");
    report_limit(reporter, "unanswered reads", WIRE_MAX_REPLIES,
                 "with atomics and flushes, on a connection; more wait their turn");
    report_limit(reporter, "wide reads", WIRE_WIDE_REPLIES, "the same, with a wide window");
    report_limit(reporter, "unanswered connects", WIRE_MAX_CONNECTS,
                 "on a link; more wait their turn");
    report_limit(reporter, "connections", WIRE_MAX_CHANNELS, "on a link");
    report_limit(reporter, "mapped regions", MAX_MAPPINGS,
                 "of a link's peer; more are reached through the pipe");
    report_limit(reporter, "control backlog", MAX_CONTROL_BYTES,
                 "bytes that peers can leave unread; then those that add to it lose their links");
    report_limit(reporter, "handshakes", MAX_HANDSHAKES,
                 "under way at a listener; one more displaces the oldest");
    report_limit(reporter, "links", MAX_ACCEPTED_LINKS,
                 "that peers make to a context; one more displaces an unused one, or is refused");
    report_limit(reporter, "frame", WIRE_MAX_PAYLOAD,
                 "bytes of payload; a longer operation takes several");
    report_limit(reporter, "handshake timeout", HANDSHAKE_TIMEOUT / SECOND,
                 "seconds that a listener waits for a caller");
}

static int open_links(struct context *context, struct transport **transport)
{
    struct links *links = malloc(sizeof *links);
    if (!links)
        return fail_with(WEFT_E_NO_MEMORY);
    *links = (struct links){ .transport = { &link_transport }, .context = context };
    list_init(&links->all);
    if (windows_open(&links->windows, context->settings.waiting_bytes) < 0) {
        free(links);
        return WEFT_E_NO_MEMORY;
    }
    *transport = &links->transport;
    return 0;
}

static enum linger_state linger_links(struct transport *transport)
{
    enum linger_state worst = LINGER_DONE;
    LIST_FOR_EACH (node, &links_of(transport)->all) {
        enum linger_state state = link_linger(CONTAINER_OF(node, struct link, member));
        worst = state > worst ? state : worst;
    }
    return worst;
}

static int add_routes_to_snapshot(struct transport *transport, struct snapshot *snapshot)
{
    LIST_FOR_EACH (node, &links_of(transport)->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        direct_collect_counts(link);
        if (link->ready && snapshot_add_route(snapshot, link->route) < 0)
            return WEFT_E_NO_MEMORY;
    }
    return 0;
}

static void close_links(struct transport *transport)
{
    LIST_FOR_EACH (node, &links_of(transport)->all)
        link_destroy(CONTAINER_OF(node, struct link, member));
    windows_close(&links_of(transport)->windows);
    free(links_of(transport));
}

/* Nothing to do: links find any region by its key. */
static int register_with_links(struct transport *transport, struct region *region)
{
    (void)transport;
    (void)region;
    return 0;
}

static void deregister_from_links(struct transport *transport, struct region *region)
{
    LIST_FOR_EACH (node, &links_of(transport)->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->pipe)
            pipe_reclaim(link->pipe); /* the pipe may have borrowed bytes of the region */
        if (region->mappable && direct_revoke(link, region))
            link_push(link);
    }
}

const struct transport_ops link_transport = {
    .check = check_pipe,
    .report_limits = report_link_limits,
    .open = open_links,
    .linger = linger_links,
    .add_routes_to_snapshot = add_routes_to_snapshot,
    .close = close_links,
    .listen = accept_listen,
    .unlisten = accept_unlisten,
    .connect = dial_connect,
    .accept = accept_request,
    .reject = reject_request,
    .start = initiator_start,
    .has_fast_path = initiator_has_fast_path,
    .shows_arrivals = true,
    .doorbell = channel_doorbell,
    .receive_ready = channel_receive_ready,
    .receive_cancelled = channel_receive_cancelled,
    .disconnect = channel_disconnect,
    .close_advances = channel_close_advances,
    .detach = channel_detach,
    .register_region = register_with_links,
    .deregister_region = deregister_from_links,
};
