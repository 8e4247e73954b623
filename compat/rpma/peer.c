/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes peers. */
#include "peer.h"

#include "conn.h"
#include "device.h"

#include <sched.h>
#include <stdlib.h>

void peer_ref(struct rpma_peer *peer)
{
    peer->refs++;
}

void peer_unref(struct rpma_peer *peer)
{
    if (--peer->refs == 0) {
        weft_close(peer->context);
        free(peer);
    }
}

static bool has_one_processor(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) == 1;
}

int rpma_peer_new(struct ibv_context *ibv_ctx, struct rpma_peer **peer_ptr)
{
    if (!ibv_ctx || !peer_ptr)
        return RPMA_E_INVAL;
    struct rpma_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return RPMA_E_NOMEM;
    peer_ref(peer);
    peer->has_one_processor = has_one_processor();

    const weft_options settings = { .size = sizeof settings, .device = device_name(ibv_ctx) };
    const weft_queue_options options = { .size = sizeof options, .handler = conn_handle_event };
    int status = weft_open(&settings, &peer->context, NULL);
    if (status == WEFT_OK)
        status = weft_queue_open(peer->context, &options, &peer->queue);
    if (status < 0) {
        int error = FAIL_NATIVE(status);
        peer_unref(peer);
        return error;
    }
    *peer_ptr = peer;
    return 0;
}

int rpma_peer_delete(struct rpma_peer **peer_ptr)
{
    if (!peer_ptr)
        return RPMA_E_INVAL;
    struct rpma_peer *peer = *peer_ptr;
    if (!peer)
        return 0;

    bool in_use = peer->refs > 1 + peer->endpoints;
    *peer_ptr = NULL;
    peer_unref(peer);
    if (in_use)
        return FAIL(RPMA_E_PROVIDER,
                    "the peer still has regions, connections or shared receive queues; "
                    "it lasts until they are deleted");
    return 0;
}
