/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The dialling side: finding or making the link for a connect, and taking the answer.
 *
 * A handshake that gets no answer may be stuck in a proxy, or its listener may only be stopped. So
 * it has no timeout of its own. Spare links are dialled beside it, and the first link to be ready
 * takes over all the connects.
 */
#include "link/setup/dial.h"

#include "core/attempt.h"
#include "link/credit.h"
#include "link/setup/handshake.h"

#define SHARE_TIME SECOND        /* new connects join a handshake that is younger than this */
#define SPARE_DELAY (2 * SECOND) /* until the first spare link; later ones wait longer */
#define NAME_LIFETIME SECOND     /* getaddrinfo() does not report the record's TTL */
/* Connects wait this long for a lookup, then use the old link. */
#define LOOKUP_HOLD (500 * MILLISECOND)

static void send_connects(struct link *link)
{
    if (timer_running(&link->name.hold))
        return;
    while (link->unanswered < WIRE_MAX_CONNECTS && !list_empty(&link->unsent)) {
        struct channel *channel = CONTAINER_OF(list_pop(&link->unsent), struct channel, turn);
        const struct attempt *attempt = channel->conn->attempt;
        struct conn_params conn_params = { channel->id, channel->conn->domain };
        struct frame frame = { .type = FRAME_CONNECT,
                               .flags = channel_setup_flags(channel) |
                                        (attempt->probe ? FRAME_PROBE : 0U) };
        credit_open(channel, &frame);
        link_send_control(link, frame, &conn_params, sizeof conn_params, attempt->bytes,
                          attempt->length);
        channel->dial = DIAL_SENT;
        link->unanswered++;
    }
}

static void push_connects(struct link *link)
{
    send_connects(link);
    link_push_setup(link);
}

/* Makes the connects that are not sent yet choose a link again. */
static void release_connects(struct link *link)
{
    while (!list_empty(&link->unsent))
        attempt_repeat(CONTAINER_OF(link->unsent.next, struct channel, turn)->conn);
}

/* The link's listener is gone, so new connects need a new link. */
static void dial_retire(struct link *link)
{
    link->retired = true;
    link_start_idle_timer(link);
}

/* ---- Host names that move ---- */

static void dial_note_lookup(struct link *link)
{
    link->name.lookup = NULL;
    link->name.expires = clock_after(NAME_LIFETIME);
    timer_stop(&link->name.hold);
}

/* Retires the link if its host name has moved. A failed lookup does not show that. */
static void on_name_checked(void *user, int status, const struct endpoints *endpoints)
{
    struct link *link = user;
    dial_note_lookup(link);
    if (status == 0 && !endpoints_have_host(endpoints, &link->name.reached)) {
        dial_retire(link);
        release_connects(link);
    } else {
        push_connects(link);
    }
}

static void end_hold(struct timer *timer)
{
    push_connects(CONTAINER_OF(timer, struct link, name.hold));
}

static void check_name(struct link *link)
{
    struct link_name *name = &link->name;
    if (name->lookup || clock_now() < name->expires)
        return;
    if (lookup_start(&link->context->jobs, &link->address, on_name_checked, link, &name->lookup) ==
        0)
        loop_start_timer(&link->context->loop, &name->hold, LOOKUP_HOLD, end_hold);
}

/* ---- Dialling a new link ---- */

static const struct link_role dialler_role;
static void dial_spare(struct timer *timer);

static int start_race(struct link *link)
{
    link->route->stalled = "the host did not answer within the connect timeout; check the address "
                           "and the firewall";
    loop_start_timer(&link->context->loop, &link->handshake->overdue, SPARE_DELAY, dial_spare);
    return race_start_next(&link->handshake->race);
}

static void on_resolved(void *user, int status, const struct endpoints *endpoints)
{
    struct link *link = user;
    dial_note_lookup(link);
    link->handshake->race.endpoints = *endpoints;
    if (status == 0)
        status = start_race(link);
    if (status < 0)
        link_fail(link, status);
}

/*
 * Starts to resolve and dial `link->address`. `others_failed` says why a transport other than links
 * failed. The addresses of a name are tried from number `first` on, wrapping round.
 */
static int handshake_dial(struct link *link, const char *others_failed, size_t first)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake)
        return fail_with(WEFT_E_NO_MEMORY);
    link->handshake = handshake;
    link->name.expires = NEVER;
    handshake->race.link = link;
    handshake->race.first = first;
    text_copy(handshake->others_failed, sizeof handshake->others_failed, others_failed);
    if (address_resolve_numeric(&link->address, &handshake->race.endpoints))
        return start_race(link);
    link->route->stalled = "the host name was not resolved within the connect timeout; check the "
                           "name server, or use a numeric address";
    return lookup_start(&link->context->jobs, &link->address, on_resolved, link,
                        &link->name.lookup);
}

/* ---- Choosing a link ---- */

static bool leads_to(const struct link *link, const struct address *address,
                     const struct transport_list *allowed)
{
    return link->dialler && !link->retired && address_equal(&link->address, address) &&
           transport_list_equal(&link->allowed, allowed);
}

/* A link that is resolving is always shared: the resolver retries and times out by itself. */
static bool takes_connects(const struct link *link)
{
    return link->ready || link->name.lookup ||
           (link->channels.count && clock_now() - link->made_at < SHARE_TIME);
}

static struct link *find_link(struct links *links, const struct address *address,
                              const struct transport_list *allowed)
{
    LIST_FOR_EACH (node, &links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (leads_to(link, address, allowed) && takes_connects(link))
            return link;
    }
    return NULL;
}

/*
 * Closes the unfinished links to an address that no connect waits for, so that retries do not pile
 * up sockets. The oldest stays, since it may only be slow. Returns the oldest, or null.
 */
static struct link *prune_handshakes(struct links *links, const struct address *address,
                                     const struct transport_list *allowed)
{
    struct link *oldest = NULL;
    LIST_FOR_EACH (node, &links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->ready || !leads_to(link, address, allowed))
            continue;
        if (!oldest)
            oldest = link;
        else if (!link->channels.count)
            link_destroy(link);
    }
    return oldest;
}

static int make_link(struct links *links, const struct address *address,
                     const struct transport_list *allowed, const char *others_failed,
                     struct link **made)
{
    struct link *oldest = prune_handshakes(links, address, allowed);
    struct link *link = link_create(links, &dialler_role);
    if (!link)
        return fail_with(WEFT_E_NO_MEMORY);
    link->address = *address;
    link->allowed = *allowed;
    text_format(link->route->peer, sizeof link->route->peer, "%s:%u", address->host, address->port);
    /*
     * Each spare starts one address later: one that accepts and never answers would win every race.
     */
    int status = handshake_dial(link, others_failed, oldest ? ++oldest->handshake->spares : 0);
    if (status < 0)
        link_destroy(link);
    else
        *made = link;
    return status;
}

static void dial_spare(struct timer *timer)
{
    struct handshake *handshake = CONTAINER_OF(timer, struct handshake, overdue);
    struct link *link = handshake->race.link;
    struct link *spare = NULL;
    if (!link->channels.count)
        return;
    if (!find_link(link->links, &link->address, &link->allowed))
        make_link(link->links, &link->address, &link->allowed, handshake->others_failed, &spare);
    if (spare)
        link_start_idle_timer(spare);
    size_t age = (size_t)(clock_now() - link->made_at);
    loop_start_timer(&link->context->loop, timer, (int64_t)min_size(age, HANDSHAKE_TIMEOUT),
                     dial_spare);
}

/* Sends the link's connects, and takes over those of slower links to the same address. */
static void dial_on_ready(struct link *link)
{
    send_connects(link);
    LIST_FOR_EACH (node, &link->links->all) {
        struct link *slower = CONTAINER_OF(node, struct link, member);
        if (!slower->ready && leads_to(slower, &link->address, &link->allowed)) {
            release_connects(slower);
            link_destroy(slower);
        }
    }
}

/* ---- Connects ---- */

int dial_connect(struct transport *transport, struct conn *conn)
{
    struct links *links = CONTAINER_OF(transport, struct links, transport);
    const struct attempt *attempt = conn->attempt;
    const char *others_failed =
        attempt->passed_over ? attempt->passed_over : links->context->left_out;
    struct address address;
    attempt_address(attempt, &address);
    struct link *link = find_link(links, &address, &attempt->allowed);
    int status = link ? 0 : make_link(links, &address, &attempt->allowed, others_failed, &link);
    if (!link)
        return status;
    struct channel *channel = NULL;
    status = channel_create(conn, link, &channel);
    if (!channel) {
        link_start_idle_timer(link);
        return status;
    }
    channel->dial = DIAL_QUEUED;
    channel->old_link = link->ready;
    list_append(&link->unsent, &channel->turn);
    if (link->ready) {
        check_name(link);
        push_connects(link);
    }
    return 0;
}

static void end_one_connect(struct link *link)
{
    link->unanswered--;
    send_connects(link);
}

static void dial_abandon(struct channel *channel)
{
    if (channel->dial != DIAL_SENT)
        return;
    link_send_control(channel->link, (struct frame){ .type = FRAME_CANCEL }, &channel->id,
                      sizeof channel->id, NULL, 0);
    end_one_connect(channel->link);
}

static void dial_link_failed(struct channel *channel, int status)
{
    struct conn *conn = channel->conn;
    if (status == WEFT_E_PEER_DIED && channel->old_link)
        attempt_redial(conn, status, conn->route->failure);
    else
        attempt_failed(conn, status, conn->route->failure);
}

/* ---- Answers ---- */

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
    struct conn_params peer;
    if (answer->frame.length < sizeof peer)
        return link_violation("an accept is too short");
    memcpy(&peer, answer->payload, sizeof peer);
    if (!channel) { /* the ACCEPT crossed this side's CANCEL */
        struct frame close = { .type = FRAME_CLOSE,
                               .channel = peer.channel,
                               .argument = (uint32_t)WEFT_E_ABORTED };
        link_send_control(link, close, NULL, 0, NULL, 0);
        return 0;
    }
    channel->dial = DIAL_OVER;
    channel_set_peer(channel, peer, credit_first_limit(link, &answer->frame), answer->frame.flags);
    conn_establish(channel->conn, answer->payload + sizeof peer,
                   answer->frame.length - sizeof peer);
    return 0;
}

/* `channel` is null if this side has cancelled the connect. */
static int dial_on_answer(struct link *link, struct channel *channel,
                          const struct control_frame *answer)
{
    if (channel && channel->dial != DIAL_SENT)
        return link_violation("it answered a connect that was not made");
    if (channel)
        end_one_connect(link);
    if (answer->frame.type == FRAME_ACCEPT)
        return take_acceptance(link, channel, answer);
    if (channel)
        take_rejection(link, channel, answer);
    return 0;
}

/* ---- The role ---- */

static int dial_on_control(struct link *link, struct channel *channel,
                           const struct control_frame *control)
{
    if (control->frame.type == FRAME_ACCEPT || control->frame.type == FRAME_REJECT)
        return dial_on_answer(link, channel, control);
    if (control->frame.type != FRAME_RETIRE)
        return link_violation(UNEXPECTED_CONTROL);
    dial_retire(link);
    return 0;
}

static void dial_release(struct link *link)
{
    handshake_end(link);
    lookup_abandon(link->name.lookup);
    timer_stop(&link->name.hold);
}

static const struct link_role dialler_role = {
    .dials = true,
    .serve_handshake = handshake_serve,
    .on_ready = dial_on_ready,
    .on_control = dial_on_control,
    .connect_failed = dial_link_failed,
    .abandon_connect = dial_abandon,
    .release = dial_release,
};
