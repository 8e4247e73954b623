/* SPDX-License-Identifier: BSD-3-Clause */
/* The ping-pong through DAT. */
#include "ping_pong.h"

#include <arpa/inet.h>
#include <dat2/udat.h>
#include <stdlib.h>

enum { QUEUE_LENGTH = 64 };

static uint64_t memory[2];
static DAT_LMR_TRIPLET out, in;
static DAT_IA_HANDLE adapter;
static DAT_EVD_HANDLE completions;
static DAT_EP_HANDLE endpoint;

static DAT_EVD_HANDLE new_dispatcher(DAT_EVD_FLAGS flags)
{
    DAT_EVD_HANDLE dispatcher;
    MUST(dat_evd_create(adapter, QUEUE_LENGTH, NULL, flags, &dispatcher));
    return dispatcher;
}

static DAT_EVENT await_event(DAT_EVD_HANDLE dispatcher, DAT_EVENT_NUMBER number)
{
    DAT_EVENT event;
    DAT_COUNT more;
    MUST(dat_evd_wait(dispatcher, DAT_TIMEOUT_INFINITE, 1, &event, &more));
    MUST(event.event_number != number);
    return event;
}

static void register_memory(DAT_PZ_HANDLE zone)
{
    DAT_LMR_HANDLE region;
    DAT_LMR_CONTEXT key;
    MUST(dat_lmr_create(adapter, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ memory },
                        sizeof memory, zone, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &region, &key,
                        NULL, NULL, NULL));
    out = (DAT_LMR_TRIPLET){ (uintptr_t)&memory[0], MESSAGE_SIZE, key };
    in = (DAT_LMR_TRIPLET){ (uintptr_t)&memory[1], MESSAGE_SIZE, key };
}

static void dial_server(void)
{
    struct sockaddr_in server = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    DAT_CONN_QUAL qualifier;
    receive_from_peer(&qualifier, sizeof qualifier);
    MUST(dat_ep_connect(endpoint, (DAT_IA_ADDRESS_PTR)&server, qualifier, DAT_TIMEOUT_INFINITE, 0,
                        NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static void accept_client(void)
{
    DAT_EVD_HANDLE requests = new_dispatcher(DAT_EVD_CR_FLAG);
    DAT_CONN_QUAL qualifier;
    DAT_PSP_HANDLE service_point;
    MUST(dat_psp_create_any(adapter, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &service_point));
    send_to_peer(&qualifier, sizeof qualifier);
    DAT_EVENT request = await_event(requests, DAT_CONNECTION_REQUEST_EVENT);
    MUST(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, endpoint, 0, NULL));
}

void connect_side(bool is_client)
{
    DAT_EVD_HANDLE errors = DAT_HANDLE_NULL;
    DAT_PZ_HANDLE zone;
    setenv("WEFT_DAT_INTERFACE", "lo", true);
    MUST(dat_ia_open((char[]){ "weft" }, QUEUE_LENGTH, &errors, &adapter));
    MUST(dat_pz_create(adapter, &zone));
    register_memory(zone);

    DAT_EVD_HANDLE changes = new_dispatcher(DAT_EVD_CONNECTION_FLAG);
    completions = new_dispatcher(DAT_EVD_DTO_FLAG);
    MUST(dat_ep_create(adapter, zone, completions, completions, changes, NULL, &endpoint));
    (is_client ? dial_server : accept_client)();
    await_event(changes, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void send_message(uint64_t word)
{
    memory[0] = word;
    MUST(dat_ep_post_send(endpoint, 1, &out, (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_SUPPRESS_FLAG));
}

uint64_t receive_message(void)
{
    DAT_EVENT event;
    DAT_RETURN status;
    MUST(dat_ep_post_recv(endpoint, 1, &in, (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_DEFAULT_FLAG));
    do
        status = dat_evd_dequeue(completions, &event);
    while (DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY);
    MUST(status);
    MUST(event.event_data.dto_completion_event_data.status);
    return memory[1];
}
