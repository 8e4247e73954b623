/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets librpma connections up and down, as its users do. */
#include "fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* The API cannot report a chosen port. A bound socket holds one, and lets a listener share it. */
struct port reserve_port(void)
{
    struct port port = { 0 };
    int fd = tcp_bind(LOOPBACK);

    assert_ok(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
    snprintf(port.text, sizeof port.text, "%u", tcp_port(fd));
    return port;
}

struct rpma_peer *new_peer(void)
{
    struct ibv_context *context;
    struct rpma_peer *peer;

    assert_ok(rpma_utils_get_ibv_context(LOOPBACK, RPMA_UTIL_IBV_CONTEXT_LOCAL, &context));
    assert_string_equal(ibv_get_device_name(context->device), "weft");
    assert_ok(rpma_peer_new(context, &peer));
    return peer;
}

struct rpma_conn_cfg *new_cfg(uint32_t rcq_size, bool shared_channel)
{
    struct rpma_conn_cfg *cfg;

    assert_ok(rpma_conn_cfg_new(&cfg));
    assert_ok(rpma_conn_cfg_set_rcq_size(cfg, rcq_size));
    assert_ok(rpma_conn_cfg_set_compl_channel(cfg, shared_channel));
    return cfg;
}

struct rpma_mr_local *new_region(struct side *side, void *data, size_t size, int usage)
{
    struct rpma_mr_local *mr;

    assert_ok(rpma_mr_reg(side->peer, data, size, usage, &mr));
    return mr;
}

struct rpma_mr_remote *remote_of(const struct rpma_mr_local *mr)
{
    uint8_t descriptor[DESCRIPTOR_SIZE];
    struct rpma_mr_remote *remote;

    assert_ok(rpma_mr_get_descriptor(mr, descriptor));
    assert_ok(rpma_mr_remote_from_descriptor(descriptor, sizeof descriptor, &remote));
    return remote;
}

void allow_persistent_flush(struct rpma_conn *conn)
{
    struct rpma_peer_cfg *cfg;

    assert_ok(rpma_peer_cfg_new(&cfg));
    assert_ok(rpma_peer_cfg_set_direct_write_to_pmem(cfg, true));
    assert_ok(rpma_conn_apply_remote_peer_cfg(conn, cfg));
    assert_ok(rpma_peer_cfg_delete(&cfg));
}

void set_nonblocking(int fd)
{
    assert_ok(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
}

void side_open(struct side *side)
{
    *side = (struct side){ .peer = new_peer(), .memory = zeroes_new(SIDE_MEMORY) };
    side->mr = new_region(side, side->memory, SIDE_MEMORY, VOLATILE_USAGE);
}

struct port side_listen(struct side *side)
{
    struct port port = reserve_port();

    assert_ok(rpma_ep_listen(side->peer, LOOPBACK, port.text, &side->ep));
    return port;
}

struct rpma_conn_req *side_request(struct side *side, struct port port, struct rpma_conn_cfg *cfg)
{
    struct rpma_conn_req *req;

    assert_ok(rpma_conn_req_new(side->peer, LOOPBACK, port.text, cfg, &req));
    return req;
}

struct rpma_conn_req *side_next_request(struct side *side, struct rpma_conn_cfg *cfg)
{
    struct rpma_conn_req *req;

    assert_ok(rpma_ep_next_conn_req(side->ep, cfg, &req));
    return req;
}

void side_connect(struct side *side, struct rpma_conn_req *req)
{
    uint8_t descriptor[DESCRIPTOR_SIZE];
    const struct rpma_conn_private_data data = { descriptor, sizeof descriptor };

    assert_ok(rpma_mr_get_descriptor(side->mr, descriptor));
    assert_ok(rpma_conn_req_connect(&req, &data, &side->conn));
    assert_null(req);
    assert_ok(rpma_conn_get_cq(side->conn, &side->cq));
    assert_ok(rpma_conn_get_rcq(side->conn, &side->rcq));
}

void side_await_established(struct side *side)
{
    struct rpma_conn_private_data data;

    expect_event(side->conn, RPMA_CONN_ESTABLISHED);
    assert_ok(rpma_conn_get_private_data(side->conn, &data));
    assert_ok(rpma_mr_remote_from_descriptor(data.ptr, data.len, &side->remote));
}

void side_hang_up(struct side *side)
{
    assert_ok(rpma_conn_delete(&side->conn));
    assert_ok(rpma_mr_remote_delete(&side->remote));
}

void side_close(struct side *side)
{
    side_hang_up(side);
    assert_ok(rpma_ep_shutdown(&side->ep));
    assert_ok(rpma_mr_dereg(&side->mr));
    assert_ok(rpma_peer_delete(&side->peer));
    assert_true(!side->conn && !side->remote && !side->ep && !side->mr && !side->peer);
    free(side->memory);
    side->memory = NULL;
}

void side_serve(struct side *side, struct peer *other, struct rpma_conn_cfg *cfg)
{
    side_open(side);
    struct port port = side_listen(side);
    peer_send(other, &port, sizeof port);
    side_connect(side, side_next_request(side, cfg));
    side_await_established(side);
}

void side_dial(struct side *side, struct peer *other, struct rpma_conn_cfg *cfg)
{
    struct port port;

    side_open(side);
    peer_receive(other, &port, sizeof port);
    side_connect(side, side_request(side, port, cfg));
    side_await_established(side);
}

void pair_listen(struct pair *pair)
{
    side_open(&pair->client);
    side_open(&pair->server);
    pair->port = side_listen(&pair->server);
}

void pair_connect(struct pair *pair, struct rpma_conn_cfg *client, struct rpma_conn_cfg *server)
{
    side_connect(&pair->client, side_request(&pair->client, pair->port, client));
    side_connect(&pair->server, side_next_request(&pair->server, server));
    side_await_established(&pair->client);
    side_await_established(&pair->server);
}

void pair_open(struct pair *pair, struct rpma_conn_cfg *cfg)
{
    pair_listen(pair);
    pair_connect(pair, cfg, cfg);
    assert_ok(rpma_conn_cfg_delete(&cfg));
}

void pair_close(struct pair *pair)
{
    side_close(&pair->client);
    side_close(&pair->server);
}

struct ibv_wc next_completion(struct rpma_cq *cq)
{
    struct ibv_wc wc;
    int result;

    WAIT_UNTIL((result = rpma_cq_get_wc(cq, 1, &wc, NULL)) != RPMA_E_NO_COMPLETION);
    assert_ok(result);
    return wc;
}

struct ibv_wc check_failure(struct rpma_cq *cq, uint64_t wr_id, enum ibv_wc_status status,
                            const char *file, int line)
{
    struct ibv_wc wc = next_completion(cq);

    if (wc.wr_id != wr_id || wc.status != status)
        fail_at(file, line, "expected %ju with '%s', got %ju with '%s' (vendor_err %u)",
                (uintmax_t)wr_id, ibv_wc_status_str(status), (uintmax_t)wc.wr_id,
                ibv_wc_status_str(wc.status), wc.vendor_err);
    return wc;
}

struct ibv_wc check_success(struct rpma_cq *cq, uint64_t wr_id, enum ibv_wc_opcode opcode,
                            const char *file, int line)
{
    struct ibv_wc wc = check_failure(cq, wr_id, IBV_WC_SUCCESS, file, line);

    if (wc.opcode != opcode)
        fail_at(file, line, "expected opcode %d, got %d", opcode, wc.opcode);
    return wc;
}

void check_event(struct rpma_conn *conn, enum rpma_conn_event event, const char *file, int line)
{
    enum rpma_conn_event got = RPMA_CONN_UNDEFINED;
    int error = rpma_conn_next_event(conn, &got);

    if (error || got != event)
        fail_at(file, line, "expected '%s', got '%s'", rpma_utils_conn_event_2str(event),
                error ? rpma_err_2str(error) : rpma_utils_conn_event_2str(got));
}

static char captured[8 * KIB];

__attribute__((format(printf, 5, 6))) static void capture(enum rpma_log_level level,
                                                          const char *file, const int line,
                                                          const char *function, const char *format,
                                                          ...)
{
    char message[KIB];
    size_t used = strlen(captured);
    va_list arguments;

    assert_true(file && line > 0 && function);
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(captured + used, sizeof captured - used, "%d: %s", level, message);
}

const char *capture_log(void)
{
    captured[0] = '\0';
    assert_ok(rpma_log_set_function(capture));
    return captured;
}
