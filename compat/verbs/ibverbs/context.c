/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Opening and closing the device. The adapter starts only with a context's first object, so a
 * program that just lists or queries devices gets no thread and no listener.
 */
#include "qp.h"

#include <stdlib.h>

static struct adapter *adapter_for(const struct ibv_context *context)
{
    return port_check(context, PORT_NUMBER) ? NULL : adapter_get();
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct adapter *adapter = adapter_for(context);

    return adapter ? pd_create(adapter, context) : NULL;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct adapter *adapter = adapter_for(context);

    return adapter ? channel_create(adapter, context) : NULL;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    struct adapter *adapter = adapter_for(context);
    struct cq *cq = adapter ? cq_create(adapter, context, attr) : NULL;

    if (!cq)
        return NULL;
    cq_ex_init(cq);
    return &cq->ex;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    struct ibv_cq_init_attr_ex attr = { (uint32_t)cqe, cq_context, channel, (uint32_t)comp_vector };

    return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

/* An adapter completes a UC or UD send at once. Here it may wait for a dial, so it counts too. */
int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    struct cq *self = cq_of(cq);

    return LOCKED(&self->adapter->engine, cq_resize(self, cqe, qpn_count_unreliable_sends(self)));
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    struct adapter *adapter = adapter_for(context);

    return !adapter || async_take(adapter, context, event) ? -1 : 0;
}

/* The inline code of rdma-core's header gives EOPNOTSUPP for each slot that is left null. */
static const struct verbs_context blank_context = {
    .query_port = port_query,
    .create_cq_ex = create_cq_ex,
    .query_device_ex = device_query,
    .create_qp_ex = qp_create_ex,
    .sz = sizeof blank_context,
    .context = { .ops = { ._compat_query_device = ibv_query_device,
                          ._compat_query_port = ibv_query_port,
                          .poll_cq = cq_poll,
                          .req_notify_cq = cq_arm,
                          .post_srq_recv = srq_post,
                          .post_send = send_post,
                          .post_recv = receive_post, },
                 .cmd_fd = -1,
                 .num_comp_vectors = COMP_VECTORS,
                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                 .abi_compat = __VERBS_ABI_IS_EXTENDED, },
};

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (device != the_device)
        return REFUSE_NULL(ENODEV, "the device is not one from ibv_get_device_list()");
    struct context *context = calloc(1, sizeof *context);
    int fd = context ? mailbox_open(&context->async_events, sizeof(struct async_event)) : -1;
    if (fd < 0) {
        free(context);
        return NULL;
    }
    context->verbs = blank_context;
    context->verbs.context.device = device;
    context->verbs.context.async_fd = fd;
    return &context->verbs.context;
}

/* As the kernel does, this ends the context's traffic. The program's objects stay allocated. */
static int abandon_objects(struct adapter *adapter, struct ibv_context *context)
{
    qpn_reset_all(adapter, context);
    memory_revoke_all(adapter, context);
    mailbox_close(&context_of(context)->async_events);
    return 0;
}

int ibv_close_device(struct ibv_context *context)
{
    if (port_check(context, PORT_NUMBER))
        return -1;
    struct context *self = context_of(context);
    if (self->objects) {
        struct adapter *adapter = adapter_get();

        return !adapter || LOCKED(&adapter->engine, abandon_objects(adapter, context)) ? -1 : 0;
    }
    if (mailbox_close(&self->async_events))
        free(self);
    return 0;
}
