/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The life of a peer's connections, driven by Weft's events.
 *
 * The side that dials the ordered lane also dials the reply lane, so both share one link. If two
 * endpoints dial each other at once, the dial of the lower name wins. The other side drops its own
 * dial, on which nothing has been posted yet.
 */
#include "background.h"
#include "endpoint.h"

/* ---- Accepting ---- */

int setup_accept(struct lane *lane, weft_request *request, const void *data, size_t length)
{
    int error = lane_open(lane);
    int status = error ? WEFT_OK : weft_accept(request, lane->conn, data, length);

    if (status < 0)
        error = error_from_call(status);
    if (error) {
        lane_close(lane);
        weft_reject(request, NULL, 0);
        return error;
    }
    lane->peer->state = PEER_CONNECTED;
    lane->peer->has_dialled = false;
    return 0;
}

static void end_peer(struct peer *peer, int error)
{
    lane_fail_deferred(&peer->ordered, error);
    lane_fail_deferred(&peer->reply, error);
    op_complete_all(&peer->awaiting, error);
    op_complete_all(&peer->expecting, error);
    match_forget_peer(peer, error);
    peer->state = PEER_IDLE;
    peer->atomics_in_flight = 0;
    peer->wants_close = peer->throttles_us = peer->is_throttled = false;
    waitable_wake(&peer->endpoint->peer_ended);
}

static void on_ordered_request(struct peer *peer, weft_request *request)
{
    bool peer_wins = peer->state == PEER_DIALLING && peer->name < peer->endpoint->name;

    /* A restarted peer is also told to dial again, until its old connections have ended. */
    if (peer->state != PEER_IDLE && !peer_wins) {
        weft_reject(request, REJECTION_CROSSED, sizeof REJECTION_CROSSED);
        return;
    }
    lane_close(&peer->ordered);
    int error = setup_accept(&peer->ordered, request, NULL, 0);
    if (error)
        end_peer(peer, error);
}

static void on_datagram_request(struct endpoint *endpoint, const struct hello *hello,
                                weft_request *request)
{
    name_t name = hello->name == endpoint->name ? hello->name | NAME_OF_SELF : hello->name;
    bool is_ordered = hello->purpose == PURPOSE_ORDERED_LANE;
    /* A record lives as long as the endpoint, so a request that will be rejected makes none. */
    struct peer *peer =
        is_ordered && !endpoint->is_closing ? peer_get(endpoint, name) : peer_find(endpoint, name);

    if (peer && is_ordered && (!endpoint->is_closing || peer->state != PEER_IDLE))
        on_ordered_request(peer, request);
    else if (peer && !is_ordered && peer->state == PEER_CONNECTED && !peer->reply.conn)
        setup_accept(&peer->reply, request, NULL, 0);
    else
        weft_reject(request, NULL, 0);
}

static void on_request(const weft_event *event)
{
    struct fid *owner = event->user;
    const struct hello *hello = event->data;
    bool is_passive = owner->fclass == FI_CLASS_PEP;

    if (event->length < sizeof *hello || hello->magic != HELLO_MAGIC || hello->name == NO_NAME ||
        hello->name & NAME_OF_SELF || hello->purpose > PURPOSE_CONNECTED_ENDPOINT ||
        is_passive != (hello->purpose == PURPOSE_CONNECTED_ENDPOINT)) {
        fail(0, "rejected a peer that is no endpoint of this type and this provider");
        weft_reject(event->request, NULL, 0);
    } else if (is_passive) {
        passive_on_request(owner, event);
    } else {
        on_datagram_request(OWNER_OF(owner, struct endpoint, api), hello, event->request);
    }
}

/* ---- Closing ---- */

static void disconnect_lanes(struct peer *peer)
{
    peer->state = PEER_CLOSING;
    if (peer->ordered.conn)
        weft_disconnect(peer->ordered.conn);
    if (peer->reply.conn)
        weft_disconnect(peer->reply.conn);
}

void setup_disconnect(struct peer *peer)
{
    if (peer->state == PEER_IDLE)
        return;
    peer->wants_close = true;
    if (!peer->ordered.deferred_count)
        disconnect_lanes(peer);
}

static bool must_dial_again(const struct peer *peer, const weft_event *event)
{
    return peer->state == PEER_DIALLING && !peer->endpoint->only_peer &&
           event->status == WEFT_E_REJECTED && event->length == sizeof REJECTION_CROSSED &&
           memcmp(event->data, REJECTION_CROSSED, event->length) == 0 &&
           monotonic_us() < peer->dial_deadline;
}

static void report_end(const struct lane *lane, const weft_event *event)
{
    struct endpoint *endpoint = lane->peer->endpoint;
    weft_conn_info info = { .size = sizeof info };

    if (endpoint->is_closing)
        return;
    if (event->status < 0 && weft_conn_query(lane->conn, &info) == WEFT_OK)
        fail(0, "the connection to %s has failed: %s", info.peer, info.reason);
    if (!endpoint->only_peer)
        return;
    if (lane->is_established)
        eq_push(endpoint->eq, FI_SHUTDOWN, &endpoint->api.fid, NULL, NULL, 0);
    else
        eq_push_error(endpoint->eq, error_from_status(event->status), &endpoint->api.fid,
                      event->data, event->length);
}

static void on_closed(struct lane *lane, const weft_event *event)
{
    struct peer *peer = lane->peer;

    if (must_dial_again(peer, event)) {
        lane_close(lane);
        int error = peer_dial(lane, PURPOSE_ORDERED_LANE, NULL, 0);
        if (error)
            end_peer(peer, error);
        return;
    }
    if (lane == &peer->ordered) {
        peer->close_status = event->status < 0 ? event->status : WEFT_E_CLOSED;
        report_end(lane, event);
    }
    /* An abort may have lost messages too, so receives that name this peer must not wait. */
    if (lane == &peer->ordered && lane->is_established && event->status < 0)
        peer_set_died(peer, true);
    lane_close(lane);
    /*
     * If the peer ended the reply lane, the ordered lane will end by itself. A disconnect would
     * drop the messages that are stalled on it.
     */
    if (lane == &peer->reply && (event->status == WEFT_OK || event->status == WEFT_E_PEER_DIED))
        peer->state = PEER_CLOSING;
    else
        disconnect_lanes(peer);
    if (!peer->ordered.conn && !peer->reply.conn)
        end_peer(peer, error_from_status(peer->close_status));
}

/* ---- Events ---- */

static void on_room(struct lane *lane)
{
    lane_flush(lane);
    if (lane->peer->wants_close)
        setup_disconnect(lane->peer);
}

/* An endpoint that has dialled without a port in its name takes the address that its peer sees. */
static void report_connected(struct endpoint *endpoint, const weft_event *event)
{
    weft_conn_info route = { .size = sizeof route };

    if (!name_has_port(endpoint->name) && weft_conn_query(event->conn, &route) == WEFT_OK)
        endpoint->name = name_from_text(route.local);
    eq_push(endpoint->eq, FI_CONNECTED, &endpoint->api.fid, NULL, event->data, event->length);
}

static void on_connected(struct lane *lane, const weft_event *event)
{
    struct peer *peer = lane->peer;
    struct endpoint *endpoint = peer->endpoint;

    lane_set_established(lane, true);
    if (lane == &peer->ordered && peer->state != PEER_CLOSING) {
        peer->state = PEER_CONNECTED;
        peer_set_died(peer, false);
        if (endpoint->only_peer)
            report_connected(endpoint, event);
        else if (peer->has_dialled && peer_dial(&peer->reply, PURPOSE_REPLY_LANE, NULL, 0) < 0)
            disconnect_lanes(peer);
    }
    on_room(lane);
}

static NOINLINE void on_connection_event(const weft_event *event)
{
    if (event->type == WEFT_REQUEST)
        on_request(event);
    else if (event->type == WEFT_CONNECTED)
        on_connected(event->user, event);
    else if (event->type == WEFT_ROOM)
        on_room(event->user);
    else if (event->type == WEFT_CLOSED)
        on_closed(event->user, event);
}

void setup_on_event(const weft_event *event, UNUSED void *user)
{
    struct pending *pending = pending_from_id(event->id);
    struct lane *lane = event->user;

    if (event->type == WEFT_RECV)
        lane->events_due--;
    if (event->type >= WEFT_REQUEST)
        on_connection_event(event);
    else if (pending)
        pending->finish(pending, lane->peer, event->status ? error_from_status(event->status) : 0);
}
