/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that post, peek, claim and cancel receives. */
#include "endpoint.h"

#define UNTAGGED_FLAGS (FI_COMPLETION | FI_MULTI_RECV)
#define TAGGED_FLAGS (FI_COMPLETION | FI_PEEK | FI_CLAIM | FI_DISCARD)

static NOINLINE void peek(struct op *op)
{
    struct endpoint *endpoint = op->endpoint;

    /* A loop of peeks keeps the completion queue busy, so its reads may never poll. */
    fabric_progress(endpoint->fabric);
    struct message *message = match_find_message(op);
    op->iov[0].iov_base = NULL; /* a peek returns no bytes */
    op->iov_count = op->capacity = 0;
    if (!message) {
        op_complete(op, -FI_ENOMSG);
        return;
    }
    if (op->flags & (FI_CLAIM | FI_DISCARD))
        TAILQ_REMOVE(&endpoint->tagged.unexpected, message, member);
    if (op->flags & FI_DISCARD) {
        match_deliver(message, op);
        return;
    }
    if (op->flags & FI_CLAIM) {
        message->claim_context = op->context;
        TAILQ_INSERT_TAIL(&endpoint->claimed, message, member);
    }
    op->header = message->header;
    op->length = message->length;
    op_complete(op, 0);
}

static NOINLINE int receive_claimed(struct op *op)
{
    struct message_list *claimed = &op->endpoint->claimed;
    struct message *message = TAILQ_FIRST(claimed);

    while (message && message->claim_context != op->context)
        message = TAILQ_NEXT(message, member);
    if (!message) {
        op_free(op);
        return fail(-FI_EINVAL, "no message was claimed with this context; peek with FI_CLAIM");
    }
    if (op->flags & FI_DISCARD)
        op->iov_count = op->capacity = 0;
    TAILQ_REMOVE(claimed, message, member);
    match_deliver(message, op);
    return 0;
}

static int check_receive(const struct endpoint *endpoint, const struct fi_msg_tagged *msg,
                         uint64_t flags, name_t *source)
{
    if (flags & FI_MULTI_RECV && msg->iov_count != 1)
        return fail(-FI_EINVAL, "FI_MULTI_RECV takes exactly one buffer");
    if (flags & FI_DISCARD && !(flags & (FI_PEEK | FI_CLAIM)))
        return fail(-FI_EBADFLAGS, "FI_DISCARD needs FI_PEEK or FI_CLAIM");
    /* The receive of a claimed message ignores its address. */
    if (endpoint->caps & FI_DIRECTED_RECV && endpoint->av && msg->addr != FI_ADDR_UNSPEC &&
        (flags & (FI_PEEK | FI_CLAIM)) != FI_CLAIM &&
        (*source = av_name(endpoint->av, msg->addr)) == NO_NAME)
        return fail(-FI_EINVAL, "the source is not in the address vector");
    return check_buffers(msg->msg_iov, msg->iov_count, 0);
}

static int start_receive(struct endpoint *endpoint, const struct fi_msg_tagged *msg, uint64_t flags)
{
    name_t source = NO_NAME;
    int error = check_receive(endpoint, msg, flags, &source);
    if (error)
        return error;
    struct op *op = op_new(endpoint, msg->msg_iov, msg->iov_count, msg->context, flags);
    if (!op)
        return -FI_ENOMEM;

    op->header.tag = msg->tag;
    op->ignore = msg->ignore;
    op->source = source;
    if (flags & FI_PEEK)
        peek(op);
    else if (flags & FI_CLAIM)
        error = receive_claimed(op);
    else
        match_post(op);
    match_resume(endpoint);
    return error;
}

static ssize_t post_receive(struct fid_ep *api, const struct fi_msg_tagged *msg, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(api);

    fabric_lock(endpoint->fabric);
    return endpoint_leave(
        endpoint, start_receive(endpoint, msg, flags | FI_RECV | endpoint->rx.forced_flags));
}

static ssize_t msg_recvmsg(struct fid_ep *api, const struct fi_msg *msg, uint64_t flags)
{
    const struct fi_msg_tagged tagged = { .msg_iov = msg->msg_iov,
                                          .iov_count = msg->iov_count,
                                          .addr = msg->addr,
                                          .context = msg->context };

    return post_receive(api, &tagged, FI_MSG | (flags & UNTAGGED_FLAGS));
}

static ssize_t msg_recvv(struct fid_ep *api, const struct iovec *iov, void **desc, size_t count,
                         fi_addr_t source, void *context)
{
    return msg_recvmsg(api, &(struct fi_msg){ iov, desc, count, source, context },
                       endpoint_of(api)->rx.default_flags);
}

static ssize_t msg_recv(struct fid_ep *api, void *buffer, size_t length, void *desc,
                        fi_addr_t source, void *context)
{
    return msg_recvv(api, ONE_IOV(buffer, length), &desc, 1, source, context);
}

static ssize_t tagged_recvmsg(struct fid_ep *api, const struct fi_msg_tagged *msg, uint64_t flags)
{
    if (flags & FI_MULTI_RECV)
        return fail(-FI_EBADFLAGS, "FI_MULTI_RECV is for untagged receives");
    return post_receive(api, msg, FI_TAGGED | (flags & TAGGED_FLAGS));
}

static ssize_t tagged_recvv(struct fid_ep *api, const struct iovec *iov, void **desc, size_t count,
                            fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    const struct fi_msg_tagged msg = { iov, desc, count, source, tag, ignore, context };

    return post_receive(api, &msg,
                        FI_TAGGED | (endpoint_of(api)->rx.default_flags & FI_COMPLETION));
}

static FLATTEN ssize_t tagged_recv(struct fid_ep *api, void *buffer, size_t length, void *desc,
                                   fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    return tagged_recvv(api, ONE_IOV(buffer, length), &desc, 1, source, tag, ignore, context);
}

static struct op *find_posted(const struct match_queue *queue, const void *context)
{
    struct op *op = TAILQ_FIRST(&queue->posted);

    while (op && op->context != context)
        op = TAILQ_NEXT(op, member);
    return op;
}

/* Any operation but an unmatched receive completes as it would have, which is no error. */
ssize_t receive_cancel(struct fid *fid, void *context)
{
    struct endpoint *endpoint = OWNER_OF(fid, struct endpoint, api);

    fabric_lock(endpoint->fabric);
    struct op *op = find_posted(&endpoint->tagged, context);
    if (op || (op = find_posted(&endpoint->untagged, context)))
        match_withdraw(op, -FI_ECANCELED);
    return endpoint_leave(endpoint, 0);
}

void receive_fill_tables(struct fi_ops_msg *msg, struct fi_ops_tagged *tagged)
{
    msg->recv = msg_recv;
    msg->recvv = msg_recvv;
    msg->recvmsg = msg_recvmsg;
    tagged->recv = tagged_recv;
    tagged->recvv = tagged_recvv;
    tagged->recvmsg = tagged_recvmsg;
}
