/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Queue pair numbers. Each holds the TCP port of a listener of this process, so a peer that knows a
 * GID and a number knows where to dial, with no daemon to ask.
 */
#include "qp.h"

#include "address.h"

#include <stdlib.h>

/* The last index is left out: with the last port, it would make the number of multicast. */
enum { INDEX_MASK = (1 << QPN_INDEX_BITS) - 1, BLOCK_SIZE = INDEX_MASK };

/* The numbers of one listener. A block lasts as long as the process. */
struct qpn_block {
    LIST_ENTRY(qpn_block) member;
    uint32_t port, used;
    uint32_t next; /* indices are given out in turn, so that a number is not soon used again */
    struct qp *qps[BLOCK_SIZE];
};

static int listen_for(struct adapter *adapter, struct qpn_block *block)
{
    const weft_listen_options options = { .size = sizeof options,
                                          .user = block,
                                          .answer_timeout_us = WEFT_FOREVER };
    const struct sockaddr_storage main_address = gid_to_address(&the_port.gids[0].gid, 0);
    weft_listener_info info = { .size = sizeof info };
    char address[WEFT_ADDRESS_SIZE] = ":0";
    weft_listener *listener;

    if (the_port.is_confined)
        address_format(&main_address, address);
    int status = weft_listen(adapter->engine.queue, address, &options, &listener);
    if (status < 0)
        return engine_refusal(status, "listen for the peers of a QP");
    weft_listener_query(listener, &info);
    block->port = info.port;
    return 0;
}

static struct qpn_block *block_with_room(struct adapter *adapter)
{
    struct qpn_block *block = LIST_FIRST(&adapter->blocks);

    while (block && block->used == BLOCK_SIZE)
        block = LIST_NEXT(block, member);
    if (block)
        return block;
    block = calloc(1, sizeof *block);
    if (!block || listen_for(adapter, block)) {
        free(block);
        return NULL;
    }
    LIST_INSERT_HEAD(&adapter->blocks, block, member);
    return block;
}

int qpn_assign(struct qp *qp)
{
    struct qpn_block *block = block_with_room(qp->adapter);

    if (!block)
        return errno;
    do
        block->next = (block->next + 1) % BLOCK_SIZE;
    while (block->qps[block->next]);
    block->qps[block->next] = qp;
    block->used++;
    qp->block = block;
    qp->ibv.qp_num = block->port << QPN_INDEX_BITS | block->next;
    return 0;
}

void qpn_release(struct qp *qp)
{
    qp->block->qps[qp->ibv.qp_num & INDEX_MASK] = NULL;
    qp->block->used--;
}

struct qp *qpn_find(const struct qpn_block *block, uint32_t qpn)
{
    uint32_t index = qpn & INDEX_MASK;

    return qpn >> QPN_INDEX_BITS == block->port && index < BLOCK_SIZE ? block->qps[index] : NULL;
}

static size_t count_signalled_sends(const struct qp *qp)
{
    size_t count = 0;

    for (uint32_t i = qp->sends.completed; i != qp->sends.posted; i++)
        count += send_wqe_at(qp, i)->is_signalled;
    return count;
}

size_t qpn_count_unreliable_sends(const struct cq *cq)
{
    size_t count = 0;

    for (const struct qpn_block *block = LIST_FIRST(&cq->adapter->blocks); block;
         block = LIST_NEXT(block, member))
        for (struct qp *const *qp = block->qps; qp != block->qps + BLOCK_SIZE; qp++)
            if (*qp && (*qp)->ibv.send_cq == &cq->ibv && !qp_is_reliable(*qp))
                count += count_signalled_sends(*qp);
    return count;
}

void qpn_reset_all(struct adapter *adapter, const struct ibv_context *context)
{
    for (const struct qpn_block *block = LIST_FIRST(&adapter->blocks); block;
         block = LIST_NEXT(block, member))
        for (size_t i = 0; i < BLOCK_SIZE; i++)
            if (block->qps[i] && block->qps[i]->ibv.context == context)
                qp_reset(block->qps[i]);
}
