/* SPDX-License-Identifier: BSD-3-Clause */
/* The ping-pong through CCI, on a reliable and ordered connection. */
#include "ping_pong.h"

#include <cci.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cci_endpoint_t *endpoint;
static cci_connection_t *connection;

static cci_event_t *await_event(cci_event_type_t type)
{
    cci_event_t *event;
    int status;
    while ((status = cci_get_event(endpoint, &event)) == CCI_EAGAIN)
        continue;
    MUST(status);
    MUST(event->type != type);
    return event;
}

void connect_side(bool is_client)
{
    char uri[256] = "";
    uint32_t capabilities;
    /* This device listens on loopback alone, and WEFT_TRANSPORT still chooses the transport. */
    setenv("CCI_CTP", "sm", true);
    unsetenv("CCI_CONFIG");
    MUST(cci_init(CCI_ABI_VERSION, 0, &capabilities));
    MUST(cci_create_endpoint(NULL, 0, &endpoint, NULL));
    if (is_client) {
        receive_from_peer(uri, sizeof uri);
        MUST(cci_connect(endpoint, uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL));
        connection = await_event(CCI_EVENT_CONNECT)->connect.connection;
    } else {
        char *own;
        MUST(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, &own));
        snprintf(uri, sizeof uri, "%s", own);
        free(own);
        send_to_peer(uri, sizeof uri);
        MUST(cci_accept(await_event(CCI_EVENT_CONNECT_REQUEST), NULL));
        connection = await_event(CCI_EVENT_ACCEPT)->accept.connection;
    }
    MUST(connection == NULL);
}

void send_message(uint64_t word)
{
    MUST(cci_send(connection, &word, sizeof word, NULL, CCI_FLAG_SILENT));
}

uint64_t receive_message(void)
{
    uint64_t word;
    cci_event_t *event = await_event(CCI_EVENT_RECV);
    memcpy(&word, event->recv.ptr, sizeof word);
    MUST(cci_return_event(event));
    return word;
}
