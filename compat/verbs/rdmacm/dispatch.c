/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's handler: what each of Weft's events means for an id. Also what starts the engine. */
#include "cm.h"

#include "background.h"

static struct engine_slot slot = { PTHREAD_MUTEX_INITIALIZER };

/* Null unless the bytes are terms whose values this side can use. */
static const struct terms *terms_in(const void *data, size_t length)
{
    const struct terms *terms = data;

    if (length < sizeof *terms || terms->magic != TERMS_MAGIC ||
        terms->initiator_depth > MAX_RD_ATOMIC || terms->responder_resources > MAX_RD_ATOMIC)
        return NULL;
    return terms;
}

static bool is_ip(const union ip_address *address)
{
    return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

static bool suits_listener(const struct id *listener, const struct terms *terms)
{
    return listener->state == ID_LISTENING && terms->port_space == listener->cm.ps &&
           is_ip(&terms->source) && is_ip(&terms->destination) && terms->qp_type >= IBV_QPT_RC &&
           terms->qp_type <= IBV_QPT_UD &&
           (listener->cm.ps == RDMA_PS_IB ||
            id_is_datagram(listener) == (terms->qp_type == IBV_QPT_UD));
}

static void on_request(struct id *listener, const weft_event *event)
{
    const struct terms *terms = terms_in(event->data, event->length);

    if (!terms || !suits_listener(listener, terms) ||
        event_put(&(struct event){
            .cm.event = RDMA_CM_EVENT_CONNECT_REQUEST, .owner = listener, event->request, *terms }))
        request_reject(event->request, REJECTED_NO_LISTENER, NULL);
}

/* For datagrams, InfiniBand has other reasons, and reports them as RDMA_CM_EVENT_UNREACHABLE. */
static void report_rejection(struct id *id, uint8_t reason, const struct terms *terms)
{
    if (id_is_datagram(id))
        event_raise(id, RDMA_CM_EVENT_UNREACHABLE,
                    reason == REJECTED_NO_LISTENER ? UD_NO_LISTENER : UD_REJECTED, terms);
    else
        event_raise(id, RDMA_CM_EVENT_REJECTED, reason, terms);
    id_hang_up(id);
}

static void on_accepted(struct id *id, const struct terms *terms)
{
    if (!terms) {
        log_warn("cannot connect: the listener is a Weft program, but no RDMA program");
        report_rejection(id, REJECTED_NO_LISTENER, NULL);
        return;
    }
    id_take_terms(id, terms);
    id->state = ID_RESPONDED;
    event_raise(id, id_is_datagram(id) ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE,
                0, terms);
    if (id_is_datagram(id))
        id_hang_up(id);
}

static void on_confirmed(struct id *id, const struct terms *terms)
{
    if (!terms || terms->reason) {
        report_rejection(id, terms ? terms->reason : REJECTED_BY_PROGRAM, terms);
        return;
    }
    id->state = ID_ESTABLISHED;
    event_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0, NULL);
}

static void on_connect_failed(struct id *id, const weft_event *event)
{
    const struct terms *terms = terms_in(event->data, event->length);
    weft_conn_info info = { .size = sizeof info };

    weft_conn_query(id->conn, &info);
    /* A server such as qperf names its port between its bind and its listen. */
    if (terms && terms->reason == REJECTED_NO_LISTENER && monotonic_us() < id->grace_ends_us) {
        id_hang_up(id);
        if (connect_dial(id))
            report_rejection(id, REJECTED_NO_LISTENER, NULL);
        return;
    }
    log_warn("cannot connect to port %u: %s", ntohs(rdma_get_dst_port(&id->cm)), info.reason);
    if (event->status == WEFT_E_REJECTED && terms && terms->reason) {
        report_rejection(id, terms->reason, terms);
    } else if (event->status == WEFT_E_REJECTED || event->status == WEFT_E_PEER_DIED) {
        report_rejection(id, REJECTED_BY_PROGRAM, NULL);
    } else if (event->status == WEFT_E_REFUSED || event->status == WEFT_E_PROTOCOL) {
        report_rejection(id, REJECTED_NO_LISTENER, NULL);
    } else {
        event_raise(id, RDMA_CM_EVENT_UNREACHABLE,
                    event->status == WEFT_E_DENIED ? -EACCES : -ETIMEDOUT, NULL);
        id_hang_up(id);
    }
}

static void on_closed(struct id *id, const weft_event *event)
{
    if (id->state == ID_CONNECTING) {
        on_connect_failed(id, event);
    } else if (id->state == ID_ACCEPTED) {
        report_rejection(id, REJECTED_BY_PROGRAM, NULL);
    } else {
        if (id->state != ID_OVER)
            event_raise(id, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
        id_hang_up(id);
    }
}

static void on_event(const weft_event *event, void *engine)
{
    struct id *id = event->user;

    (void)engine;
    if (event->type == WEFT_REQUEST)
        on_request(id, event);
    else if (event->type == WEFT_CONNECTED && id->state == ID_CONNECTING)
        on_accepted(id, terms_in(event->data, event->length));
    else if (event->type == WEFT_RECV && id->state == ID_ACCEPTED)
        on_confirmed(id, event->status ? NULL : terms_in(event->data, event->length));
    else if (event->type == WEFT_CLOSED)
        on_closed(id, event);
}

/* ---- The calls that start the engine ---- */

static struct engine *get_engine(void)
{
    return engine_get(&slot, sizeof(struct engine), on_event);
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct engine *engine = get_engine();

    return (struct rdma_event_channel *)(engine ? channel_create(engine) : NULL);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    if (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP && ps != RDMA_PS_IB && ps != RDMA_PS_IPOIB)
        return result_of(REFUSE(EINVAL, "0x%x is no port space", ps));
    struct engine *engine = channel ? channel_of(channel)->engine : get_engine();
    if (!engine || engine_lock(engine))
        return -1;
    struct id *created = id_create(engine, channel_of(channel), context, ps);
    if (created)
        *id = &created->cm;
    return result_of(engine_unlock(engine, created ? 0 : errno));
}

static void forget_engine(void)
{
    engine_forget(&slot);
    device_forget();
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_engine);
}

__attribute__((destructor)) static void flush_engine(void)
{
    engine_flush(&slot);
}
