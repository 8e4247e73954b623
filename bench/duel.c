/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Weft against UCX's tag matching, in turns, on the messages of traffic.h.
 *
 *     duel ping|ping-think|stream BYTES[-BYTES] SECONDS
 *     duel version          prints the version of the UCX in use
 *
 * WEFT_TRANSPORT, shm or tcp, chooses the transport of both.
 */
#include "traffic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <ucp/api/ucp.h>

enum { TAG = 1, MAX_ADDRESS = 4 * KIB, SHORT_MESSAGE = KIB };

/*
 * UCX may complete a short message before an earlier long one, so each operation has a done flag.
 */
struct ucx {
    struct endpoint endpoint;
    ucp_worker_h worker;
    ucp_ep_h peer;
    bool send_done[MAX_WINDOW], receive_done[MAX_WINDOW];
};

static void must_be_ok(ucs_status_t status)
{
    if (status != UCS_OK)
        errx(1, "UCX: %s", ucs_status_string(status));
}

static void on_sent(void *request, ucs_status_t status, void *done)
{
    must_be_ok(status);
    *(bool *)done = true;
    ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *done)
{
    (void)info;
    on_sent(request, status, done);
}

/* Advances `count` over the operations that have completed in order, and clears their flags. */
static void count_done(bool *done, uint64_t *count)
{
    for (; done[*count % MAX_WINDOW]; ++*count)
        done[*count % MAX_WINDOW] = false;
}

/* UCX returns a null request for an operation that completed at once, and makes no callback. */
static void note_posted(void *request, bool *done)
{
    if (UCS_PTR_IS_ERR(request))
        must_be_ok(UCS_PTR_STATUS(request));
    *done |= !request;
}

#define WITH_CALLBACK (UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA)

static void send_by_ucx(struct endpoint *endpoint, void *data, size_t length)
{
    struct ucx *ucx = (struct ucx *)endpoint;
    bool *done = &ucx->send_done[(endpoint->sends - 1) % MAX_WINDOW];
    ucp_request_param_t how = { WITH_CALLBACK, .cb.send = on_sent, .user_data = done };
    note_posted(ucp_tag_send_nbx(ucx->peer, data, length, TAG, &how), done);
    count_done(ucx->send_done, &endpoint->sent);
}

static void receive_by_ucx(struct endpoint *endpoint, void *data, size_t length)
{
    struct ucx *ucx = (struct ucx *)endpoint;
    bool *done = &ucx->receive_done[(endpoint->receives - 1) % MAX_WINDOW];
    ucp_request_param_t how = { WITH_CALLBACK, .cb.recv = on_received, .user_data = done };
    note_posted(ucp_tag_recv_nbx(ucx->worker, data, length, TAG, UINT64_MAX, &how), done);
    count_done(ucx->receive_done, &endpoint->received);
}

static void poll_ucx(struct endpoint *endpoint)
{
    struct ucx *ucx = (struct ucx *)endpoint;
    ucp_worker_progress(ucx->worker);
    count_done(ucx->send_done, &endpoint->sent);
    count_done(ucx->receive_done, &endpoint->received);
}

static struct endpoint *open_ucx(struct ucx *ucx, const char *transports)
{
    ucp_params_t features = { UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG };
    ucp_worker_params_t single = { UCP_WORKER_PARAM_FIELD_THREAD_MODE, UCS_THREAD_MODE_SINGLE };
    ucp_context_h context;
    ucp_address_t *own;
    size_t length;
    char address[MAX_ADDRESS] = "";
    setenv("UCX_TLS", transports, true);
    must_be_ok(ucp_init(&features, NULL, &context));
    must_be_ok(ucp_worker_create(context, &single, &ucx->worker));
    must_be_ok(ucp_worker_get_address(ucx->worker, &own, &length));
    must_be_ok(length <= sizeof address ? UCS_OK : UCS_ERR_BUFFER_TOO_SMALL);
    send_to_peer(memcpy(address, own, length), sizeof address);
    receive_from_peer(address, sizeof address);

    ucp_ep_params_t peer = { UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (void *)address };
    must_be_ok(ucp_ep_create(ucx->worker, &peer, &ucx->peer));
    ucx->endpoint = (struct endpoint){ send_by_ucx, receive_by_ucx, poll_ucx };
    return &ucx->endpoint;
}

/* UCX's defaults can be five times slower than its best. Returns the values of UCX_TLS to try. */
static const char *const *choose_setups(const char *transport, size_t size)
{
    static const char *const tcp[] = { "tcp", NULL };
    static const char *const shm[] = { "sm,self", "posix,self", NULL };
    if (strcmp(transport, "shm") == 0) {
        /* "sm" adds cross-memory attach, which only long messages use. */
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        return size > SHORT_MESSAGE ? shm : shm + 1;
    }
    const char *segment = size > SHORT_MESSAGE ? "1024k" : "64k";
    setenv("UCX_NET_DEVICES", "lo", true);
    setenv("UCX_TCP_TX_SEG_SIZE", segment, true);
    setenv("UCX_TCP_RX_SEG_SIZE", segment, true);
    return tcp;
}

int main(int argc, char **argv)
{
    const char *transport = getenv("WEFT_TRANSPORT");
    if (argc == 2 && strcmp(argv[1], "version") == 0)
        return puts(ucp_get_version_string()) == EOF;
    if (argc != 4 || !transport || (strcmp(transport, "shm") && strcmp(transport, "tcp")))
        errx(2, "usage: WEFT_TRANSPORT=shm|tcp duel ping|ping-think|stream BYTES[-BYTES] SECONDS");

    static struct ucx workers[MAX_CONTENDERS];
    struct traffic traffic[MAX_CONTENDERS] = { parse_sizes(argv[2]) };
    struct contest contest = { argv[2], CONTEST_ROUNDS,
                               .turn_seconds = parse_positive(argv[3]) / TURNS_PER_DURATION };
    bool is_client = start_traffic(argv[1], traffic->largest);
    const char *const *setup = choose_setups(transport, traffic->largest);
    shape_traffic(traffic->largest, &contest);

    traffic->endpoint = open_weft(is_client);
    contest.contenders[0] = contender_for("weft", traffic);
    for (int i = 1; *setup; i++, setup++) {
        traffic[i] = traffic[0];
        traffic[i].endpoint = open_ucx(&workers[i], *setup);
        contest.contenders[i] = contender_for("ucx", &traffic[i]);
    }
    run_contest(&contest);
    end_pair();
}
