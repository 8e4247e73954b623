/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding or making the link for a connect, and seeing the connect through. */
#include "link/dial.h"

#include "link/handshake.h"

enum { MAX_REDIALS = 3, FIRST_PAUSE_US = 1000, LAST_PAUSE_US = 50000 };

/* All that is needed to connect again, on another link. */
struct dial {
    struct channel *channel;
    struct links *links;
    struct timer pause;
    int64_t retry_until, next_pause;
    uint8_t redials;
    bool probe;
    bool sent;
    bool old_link; /* it was ready before this connect, so its peer may have been long gone */
    uint16_t port, length;
    uint8_t bytes[]; /* the private data, then the host with its NUL */
};

static struct link *find_link(struct links *links, const struct address *address)
{
    LIST_FOR_EACH (node, &links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->dialler && !link->retired && address_equal(&link->address, address))
            return link;
    }
    return NULL;
}

static int make_link(struct links *links, const struct address *address, struct link **made)
{
    struct link *link = link_create(links, true);
    if (!link)
        return fail_with(WEFT_E_NO_MEMORY);
    link->address = *address;
    text_format(link->route->peer, sizeof link->route->peer, "%s:%u", address->host, address->port);
    int status = handshake_dial(link);
    if (status < 0)
        link_destroy(link);
    else
        *made = link;
    return status;
}

static int enqueue(struct channel *channel)
{
    struct dial *dial = channel->dial;
    struct address address;
    address.port = dial->port;
    text_copy(address.host, sizeof address.host, (const char *)dial->bytes + dial->length);
    struct link *link = find_link(dial->links, &address);
    int status = link ? 0 : make_link(dial->links, &address, &link);
    if (status < 0 || !link)
        return status;
    status = channel_join_link(channel, link);
    if (status < 0) {
        link_watch_idleness(link);
        return status;
    }
    dial->sent = false;
    dial->old_link = link->ready;
    list_append(&link->unsent, &channel->turn);
    if (link->ready) {
        dial_send_connects(link);
        link_push(link);
    }
    return 0;
}

int dial_connect(struct transport *transport, struct conn *conn, const struct address *address,
                 const weft_connect_options *options)
{
    size_t host_size = strlen(address->host) + 1;
    struct channel *channel = channel_create(conn);
    struct dial *dial = malloc(sizeof *dial + options->length + host_size);
    int status = channel && dial ? 0 : fail_with(WEFT_E_NO_MEMORY);
    if (channel && dial) {
        *dial =
            (struct dial){ .channel = channel,
                           .links = CONTAINER_OF(transport, struct links, transport),
                           .retry_until = options->retry_us ? clock_after(options->retry_us) : 0,
                           .next_pause = FIRST_PAUSE_US,
                           .probe = options->probe != 0,
                           .port = address->port,
                           .length = (uint16_t)options->length };
        copy_bytes(dial->bytes, options->data, options->length);
        memcpy(dial->bytes + options->length, address->host, host_size);
        channel->dial = dial;
        status = enqueue(channel);
    }
    if (status < 0) {
        free(channel);
        free(dial);
        return status;
    }
    conn->channel = channel;
    return 0;
}

void dial_send_connects(struct link *link)
{
    while (link->unanswered < WIRE_MAX_CONNECTS && !list_empty(&link->unsent)) {
        struct channel *channel = CONTAINER_OF(list_pop(&link->unsent), struct channel, turn);
        struct dial *dial = channel->dial;
        struct introduction introduction = { channel->id, channel->conn->domain };
        struct frame frame = { .type = FRAME_CONNECT, .flags = dial->probe ? FRAME_PROBE : 0 };
        link_send_control(link, frame, &introduction, sizeof introduction, dial->bytes,
                          dial->length);
        dial->sent = true;
        link->unanswered++;
    }
}

static void free_dial(struct channel *channel)
{
    timer_stop(&channel->dial->pause);
    free(channel->dial);
    channel->dial = NULL;
}

void dial_abandon(struct channel *channel)
{
    struct link *link = channel->link;
    if (link && channel->dial->sent) {
        link_send_control(link, (struct frame){ .type = FRAME_CANCEL }, &channel->id,
                          sizeof channel->id, NULL, 0);
        link->unanswered--;
        dial_send_connects(link);
    }
    free_dial(channel);
}

/* ---- Trying again ---- */

static void dial_again(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct dial, pause)->channel;
    int status = enqueue(channel);
    if (status < 0)
        conn_end(channel->conn, status, NULL);
}

/* From the loop, since this is called in the middle of a link's input or failure. */
static void dial_again_after(struct channel *channel, int64_t pause)
{
    loop_start_timer(&channel->conn->context->loop, &channel->dial->pause, pause, dial_again);
}

/* The listener that the link led to is gone, but another may have taken its address. */
static bool redial(struct channel *channel)
{
    if (channel->dial->redials == MAX_REDIALS)
        return false;
    channel->dial->redials++;
    dial_again_after(channel, 0);
    return true;
}

static bool retry(struct channel *channel)
{
    struct dial *dial = channel->dial;
    if (!dial->retry_until || clock_now() >= dial->retry_until)
        return false;
    dial_again_after(channel, dial->next_pause);
    dial->next_pause = (int64_t)min_size(2 * (size_t)dial->next_pause, LAST_PAUSE_US);
    return true;
}

void dial_link_failed(struct channel *channel, int status, bool was_ready)
{
    if (was_ready && status == WEFT_E_PEER_DIED && channel->dial->old_link && redial(channel))
        return;
    if (status == WEFT_E_REFUSED && retry(channel))
        return;
    conn_end(channel->conn, status, channel->conn->route->failure);
}

/* ---- Answers ---- */

int dial_on_retire(struct link *link)
{
    link->retired = true;
    link_watch_idleness(link);
    return 0;
}

static void take_rejection(struct link *link, struct channel *channel,
                           const struct control_frame *answer)
{
    int status = (int)answer->frame.argument;
    if (status == WEFT_OK ? !channel->dial->probe : !status_is_error(status))
        status = WEFT_E_REJECTED;
    link->retired |= status == WEFT_E_REFUSED;
    channel_leave_link(channel);
    if (status != WEFT_E_REFUSED || !(redial(channel) || retry(channel)))
        conn_refuse(channel->conn, status, answer->payload,
                    min_size(answer->frame.length, WEFT_MAX_PRIVATE_DATA));
}

static int take_acceptance(struct link *link, struct channel *channel,
                           const struct control_frame *answer)
{
    struct introduction peer;
    if (answer->frame.length < sizeof peer)
        return link_violation("an accept is too short");
    memcpy(&peer, answer->payload, sizeof peer);
    if (!channel) { /* it crossed this side's cancel */
        struct frame close = { .type = FRAME_CLOSE,
                               .channel = peer.channel,
                               .argument = (uint32_t)WEFT_E_ABORTED };
        link_send_control(link, close, NULL, 0, NULL, 0);
        return 0;
    }
    free_dial(channel);
    channel->peer_id = peer.channel;
    channel->peer_domain = peer.domain;
    conn_establish(channel->conn, answer->payload + sizeof peer,
                   answer->frame.length - sizeof peer);
    return 0;
}

int dial_on_answer(struct link *link, struct channel *channel, const struct control_frame *answer)
{
    if (channel && !(channel->dial && channel->dial->sent))
        return link_violation("it answered a connect that was not made");
    if (channel) {
        link->unanswered--;
        dial_send_connects(link);
    }
    if (answer->frame.type == FRAME_ACCEPT)
        return take_acceptance(link, channel, answer);
    if (channel)
        take_rejection(link, channel, answer);
    return 0;
}
