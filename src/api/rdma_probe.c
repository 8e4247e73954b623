/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connect over RDMA that gets no answer may have been dropped, by a host without RDMA or by a
 * firewall. But the listener's program may also just be slow to accept, and withdrawing the connect
 * would then break it. Probes tell the two apart, since the library answers those by itself.
 *
 * The first probe goes over a link, and the second through the adapter. The order matters: a stock
 * verbs program, which has no link, would take an RDMA probe for a real request.
 */
#include "api/rdma_probe.h"

#include "api/api.h"
#include "base/error.h"

#define CHECK_PERIOD (10 * MILLISECOND)
#define RDMA_TIMEOUT (500 * MILLISECOND)
#define SILENCE_LIFETIME (60 * SECOND) /* how long FOUND_NO_RDMA is remembered */
#define ANSWER_LIFETIME (10 * SECOND)
#define REFUSAL_LIFETIME (250 * MILLISECOND) /* short: the listener may be about to start */
#define SILENCE_US (200 * MILLISECOND)       /* without an answer; then probes are sent */
#define SILENCE_CHECK_US (20 * MILLISECOND)
#define CLOSING_SILENCE_US (DEFAULT_CLOSE_TIMEOUT / 2)

#define NO_RDMA "the listener answers over TCP, and not over RDMA"

enum prober_state { PROBING_LINK, PROBING_RDMA, FOUND_NO_RDMA, FOUND_NOTHING };

struct prober {
    struct list member;
    struct context *context;
    struct address address;
    enum prober_state state;
    int64_t expires; /* when the result is forgotten; NEVER while probing */
    weft_queue *queue;
    weft_conn *probe;
    struct timer timer;
};

static void destroy_prober(struct prober *prober)
{
    timer_stop(&prober->timer);
    list_remove(&prober->member);
    free(prober);
}

static struct prober *find_prober(struct context *context, const struct address *address)
{
    LIST_FOR_EACH (node, &context->rdma_probes) {
        struct prober *prober = CONTAINER_OF(node, struct prober, member);
        if (prober->expires < clock_now())
            destroy_prober(prober);
        else if (address_equal(&prober->address, address))
            return prober;
    }
    return NULL;
}

static void end_probing(struct prober *prober, enum prober_state state, int64_t lifetime)
{
    weft_conn_close(prober->probe);
    weft_queue_close(prober->queue);
    prober->state = state;
    prober->expires = clock_after(lifetime);
}

static struct conn *probe_of(const struct prober *prober)
{
    return handle_object(prober->probe, HANDLE_CONN, prober->context->lock);
}

static void check_probe(struct timer *timer);

static void send_probe(struct prober *prober, enum prober_state state)
{
    const struct transport_list *allowed = &prober->context->settings.transports;
    struct transport_list chosen = { 0 };
    char names[WEFT_ADDRESS_SIZE];
    for (size_t i = 0; i < allowed->count; i++)
        if (transport_is_pipe(allowed->names[i]) == (state == PROBING_LINK))
            chosen.names[chosen.count++] = allowed->names[i];
    transport_list_format(&chosen, names, sizeof names);
    const weft_connect_options options = {
        .size = sizeof options,
        .transports = names,
        .probe = 1,
        .timeout_us = state == PROBING_RDMA ? RDMA_TIMEOUT : 0,
    };
    prober->state = state;
    if (weft_conn_open(prober->queue, NULL, &prober->probe) < 0 ||
        attempt_start(probe_of(prober), &prober->address, &options, NULL) < 0)
        end_probing(prober, FOUND_NOTHING, REFUSAL_LIFETIME);
    else
        loop_start_timer(&prober->context->loop, &prober->timer, CHECK_PERIOD, check_probe);
}

static void check_probe(struct timer *timer)
{
    struct prober *prober = CONTAINER_OF(timer, struct prober, timer);
    const struct conn *probe = probe_of(prober);
    if (probe->phase != PHASE_CLOSED) {
        loop_start_timer(&prober->context->loop, timer, CHECK_PERIOD, check_probe);
    } else if (prober->state == PROBING_LINK && probe->status == WEFT_OK) {
        weft_conn_close(prober->probe);
        send_probe(prober, PROBING_RDMA);
    } else if (prober->state == PROBING_LINK) {
        end_probing(prober, FOUND_NOTHING, REFUSAL_LIFETIME);
    } else if (probe->status == WEFT_E_TIMEOUT) {
        end_probing(prober, FOUND_NO_RDMA, SILENCE_LIFETIME);
    } else {
        end_probing(prober, FOUND_NOTHING, ANSWER_LIFETIME);
    }
}

static bool has_no_rdma(struct context *context, const struct address *address)
{
    const struct prober *prober = find_prober(context, address);
    return prober && prober->state == FOUND_NO_RDMA;
}

static void start_probing(struct context *context, const struct address *address)
{
    struct prober *prober = find_prober(context, address) ? NULL : malloc(sizeof *prober);
    if (!prober)
        return;
    *prober = (struct prober){ .context = context, .address = *address, .expires = NEVER };
    list_append(&context->rdma_probes, &prober->member);
    queue_create(context, NULL, &prober->queue);
    send_probe(prober, PROBING_LINK);
}

/* ---- Watching a connect through the adapter ---- */

/* A context that is shutting down cannot open probes, so it tries a link after a fixed time. */
static void check_silence(struct timer *timer)
{
    struct attempt *attempt = CONTAINER_OF(timer, struct attempt, silence);
    struct context *context = attempt->conn->context;
    struct address address;
    attempt_address(attempt, &address);
    if (has_no_rdma(context, &address)) {
        attempt_failed(attempt->conn, WEFT_E_UNREACHABLE, NO_RDMA);
    } else if (context->shutdown.has_begun &&
               clock_now() - attempt->asked_at > CLOSING_SILENCE_US) {
        attempt_failed(attempt->conn, WEFT_E_AGAIN, "no answer came over RDMA");
    } else {
        start_probing(context, &address);
        loop_start_timer(&context->loop, timer, SILENCE_CHECK_US, check_silence);
    }
}

int rdma_probe_connect(struct attempt *attempt, struct transport *adapter)
{
    struct context *context = attempt->conn->context;
    struct address address;
    attempt_address(attempt, &address);
    if (has_no_rdma(context, &address))
        return FAIL(WEFT_E_NO_TRANSPORT, NO_RDMA);
    int status = adapter->ops->connect(adapter, attempt->conn);
    if (status < 0)
        return status;
    attempt->asked_at = clock_now();
    loop_start_timer(&context->loop, &attempt->silence, SILENCE_US, check_silence);
    return 0;
}

void rdma_probe_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->rdma_probes)
        destroy_prober(CONTAINER_OF(node, struct prober, member));
}
