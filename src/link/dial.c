/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding or making the link for a connect, and seeing the connect through. */
#include "link/dial.h"

#include "core/attempt.h"
#include "link/handshake.h"

static struct link *find_link(struct links *links, const struct address *address,
                              const struct transport_list *allowed)
{
    LIST_FOR_EACH (node, &links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->dialler && !link->retired && address_equal(&link->address, address) &&
            transport_list_equal(&link->allowed, allowed))
            return link;
    }
    return NULL;
}

static int make_link(struct links *links, const struct address *address,
                     const struct attempt *attempt, struct link **made)
{
    struct link *link = link_create(links, true);
    if (!link)
        return fail_with(WEFT_E_NO_MEMORY);
    link->address = *address;
    link->allowed = attempt->allowed;
    text_format(link->route->peer, sizeof link->route->peer, "%s:%u", address->host, address->port);
    int status = handshake_dial(link, attempt->passed_over ? attempt->passed_over
                                                           : links->context->left_out);
    if (status < 0)
        link_destroy(link);
    else
        *made = link;
    return status;
}

int dial_connect(struct transport *transport, struct conn *conn)
{
    struct links *links = CONTAINER_OF(transport, struct links, transport);
    struct address address;
    attempt_address(conn->attempt, &address);
    struct link *link = find_link(links, &address, &conn->attempt->allowed);
    int status = link ? 0 : make_link(links, &address, conn->attempt, &link);
    if (!link)
        return status;
    struct channel *channel = NULL;
    status = channel_create(conn, link, &channel);
    if (!channel) {
        link_watch_idleness(link);
        return status;
    }
    channel->dial = DIAL_QUEUED;
    channel->old_link = link->ready;
    list_append(&link->unsent, &channel->turn);
    if (link->ready) {
        dial_send_connects(link);
        link_push(link);
    }
    return 0;
}

void dial_send_connects(struct link *link)
{
    while (link->unanswered < WIRE_MAX_CONNECTS && !list_empty(&link->unsent)) {
        struct channel *channel = CONTAINER_OF(list_pop(&link->unsent), struct channel, turn);
        const struct attempt *attempt = channel->conn->attempt;
        struct introduction introduction = { channel->id, channel->conn->domain };
        struct frame frame = { .type = FRAME_CONNECT, .flags = attempt->probe ? FRAME_PROBE : 0 };
        link_send_control(link, frame, &introduction, sizeof introduction, attempt->bytes,
                          attempt->length);
        channel->dial = DIAL_SENT;
        link->unanswered++;
    }
}

static void free_place(struct link *link)
{
    link->unanswered--;
    dial_send_connects(link);
}

void dial_abandon(struct channel *channel)
{
    if (channel->dial != DIAL_SENT)
        return;
    link_send_control(channel->link, (struct frame){ .type = FRAME_CANCEL }, &channel->id,
                      sizeof channel->id, NULL, 0);
    free_place(channel->link);
}

void dial_link_failed(struct channel *channel, int status)
{
    struct conn *conn = channel->conn;
    if (status == WEFT_E_PEER_DIED && channel->old_link)
        attempt_redial(conn, status, conn->route->failure);
    else
        attempt_failed(conn, status, conn->route->failure);
}

/* ---- Answers ---- */

void dial_retire(struct link *link)
{
    link->retired = true;
    link_watch_idleness(link);
}

static void take_rejection(struct link *link, struct channel *channel,
                           const struct control_frame *answer)
{
    int status = (int)answer->frame.argument;
    if (status == WEFT_OK ? !channel->conn->attempt->probe : !status_is_error(status))
        status = WEFT_E_REJECTED;
    channel_leave_link(channel);
    if (status == WEFT_E_REFUSED) {
        dial_retire(link);
        attempt_redial(channel->conn, status, NULL);
    } else {
        conn_refuse(channel->conn, status, answer->payload,
                    min_size(answer->frame.length, WEFT_MAX_PRIVATE_DATA));
    }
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
    channel->dial = DIAL_OVER;
    channel->peer_id = peer.channel;
    channel->peer_domain = peer.domain;
    conn_establish(channel->conn, answer->payload + sizeof peer,
                   answer->frame.length - sizeof peer);
    return 0;
}

int dial_on_answer(struct link *link, struct channel *channel, const struct control_frame *answer)
{
    if (channel && channel->dial != DIAL_SENT)
        return link_violation("it answered a connect that was not made");
    if (channel)
        free_place(link);
    if (answer->frame.type == FRAME_ACCEPT)
        return take_acceptance(link, channel, answer);
    if (channel)
        take_rejection(link, channel, answer);
    return 0;
}
