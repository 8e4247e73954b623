/* SPDX-License-Identifier: BSD-3-Clause */
/* The ping-pong through pscom, with two requests that are used again and again. */
#include "ping_pong.h"

#include <pscom.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t out, in;
static pscom_connection_t *connection;
static pscom_request_t *sending, *receiving;

static void note_accept(pscom_connection_t *accepted)
{
    connection = accepted;
}

static pscom_request_t *new_request(void)
{
    pscom_request_t *request = pscom_request_create(0, 0);
    MUST(request == NULL);
    return request;
}

void connect_side(bool is_client)
{
    char address[256] = "";
    setenv("PSP_NETWORK", "127.0.0.0", true);
    MUST(pscom_init(PSCOM_VERSION));
    pscom_socket_t *socket =
        pscom_open_socket(0, 0, PSCOM_RANK_UNDEFINED, PSCOM_SOCK_FLAG_INTER_JOB);
    MUST(socket == NULL);
    if (is_client) {
        receive_from_peer(address, sizeof address);
        connection = pscom_open_connection(socket);
        MUST(pscom_connect(connection, address, PSCOM_RANK_UNDEFINED, PSCOM_CON_FLAG_DIRECT));
    } else {
        char *own;
        socket->ops.con_accept = note_accept;
        MUST(pscom_listen(socket, PSCOM_ANYPORT));
        MUST(pscom_socket_get_ep_str(socket, &own));
        snprintf(address, sizeof address, "%s", own);
        pscom_socket_free_ep_str(own);
        send_to_peer(address, sizeof address);
        while (!connection)
            pscom_wait_any();
    }
    sending = new_request();
    receiving = new_request();
}

static void spin_on(pscom_request_t *request)
{
    while (!pscom_req_is_done(request))
        pscom_test_any();
    MUST(!pscom_req_successful(request));
}

void send_message(uint64_t word)
{
    out = word;
    pscom_post_send(pscom_req_prepare(sending, connection, &out, sizeof out, NULL, 0));
    spin_on(sending);
}

uint64_t receive_message(void)
{
    pscom_post_recv(pscom_req_prepare(receiving, connection, &in, sizeof in, NULL, 0));
    spin_on(receiving);
    return in;
}
