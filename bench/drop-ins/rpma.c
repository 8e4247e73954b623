/* SPDX-License-Identifier: BSD-3-Clause */
/* The ping-pong through librpma. */
#include "ping_pong.h"

#include <arpa/inet.h>
#include <librpma.h>
#include <stdio.h>

#define LOOPBACK "127.0.0.1"

static uint64_t memory[2];
static struct rpma_mr_local *region;
static struct rpma_conn *conn;
static struct rpma_cq *cq;

/*
 * librpma cannot report which port a listener got for port 0. So bind a socket to reserve a port,
 * with SO_REUSEADDR so that the listener can bind it too.
 */
static unsigned reserve_port(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    check_system(fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                     setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
                     getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) ==
                         0,
                 "cannot reserve a port");
    return ntohs(address.sin_port);
}

static struct rpma_conn_req *get_request(struct rpma_peer *peer, bool is_client)
{
    struct rpma_conn_req *request;
    char port[8] = "";
    if (is_client) {
        receive_from_peer(port, sizeof port);
        MUST(rpma_conn_req_new(peer, LOOPBACK, port, NULL, &request));
        return request;
    }
    struct rpma_ep *listener;
    snprintf(port, sizeof port, "%u", reserve_port());
    MUST(rpma_ep_listen(peer, LOOPBACK, port, &listener));
    send_to_peer(port, sizeof port);
    MUST(rpma_ep_next_conn_req(listener, NULL, &request));
    return request;
}

void connect_side(bool is_client)
{
    struct ibv_context *device;
    struct rpma_peer *peer;
    enum rpma_conn_event event;
    MUST(rpma_log_set_threshold(RPMA_LOG_THRESHOLD, RPMA_LOG_DISABLED));
    MUST(rpma_utils_get_ibv_context(LOOPBACK, RPMA_UTIL_IBV_CONTEXT_LOCAL, &device));
    MUST(rpma_peer_new(device, &peer));
    MUST(
        rpma_mr_reg(peer, memory, sizeof memory, RPMA_MR_USAGE_SEND | RPMA_MR_USAGE_RECV, &region));

    struct rpma_conn_req *request = get_request(peer, is_client);
    MUST(rpma_conn_req_connect(&request, NULL, &conn));
    MUST(rpma_conn_next_event(conn, &event));
    MUST(event != RPMA_CONN_ESTABLISHED);
    MUST(rpma_conn_get_cq(conn, &cq));
}

void send_message(uint64_t word)
{
    memory[0] = word;
    MUST(rpma_send(conn, region, 0, MESSAGE_SIZE, RPMA_F_COMPLETION_ON_ERROR, NULL));
}

uint64_t receive_message(void)
{
    struct ibv_wc completion;
    int status;
    MUST(rpma_recv(conn, region, MESSAGE_SIZE, MESSAGE_SIZE, NULL));
    while ((status = rpma_cq_get_wc(cq, 1, &completion, NULL)) == RPMA_E_NO_COMPLETION)
        continue;
    MUST(status);
    MUST(completion.status);
    return memory[1];
}
