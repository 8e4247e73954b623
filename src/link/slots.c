/* SPDX-License-Identifier: BSD-3-Clause */
/* The slots of the link transport that the core calls for a connection. */
#include "link/credit.h"
#include "link/unexpected.h"

void channel_doorbell(struct conn *conn, struct op *first)
{
    struct channel *channel = conn->channel;
    if (first)
        initiator_enqueue(channel, first);
    if (pipe_is_shm(channel->link->pipe)) {
        if (first) /* the peer must read its messages to return credit */
            shm_note_work(channel->link->pipe);
        shm_ring_doorbell(channel->link->pipe); /* for frames that link_start_fast() has written */
        if (first)
            link_take_credit(channel->link, channel);
    }
    link_push(channel->link);
}

void channel_receive_ready(struct conn *conn)
{
    struct channel *channel = conn->channel;
    struct link *link = channel->link;
    target_resume(channel);
    if (link && link->urgent)
        link_push(link);
    else if (link && link->pending)
        link_defer(link);
    else if (!link && channel_is_failing(channel))
        conn_end(conn, conn->status, NULL);
    else if (!link && !unexpected_has_whole_message(channel))
        conn_end(conn, conn->status, conn->reason);
}

void channel_receive_cancelled(struct conn *conn)
{
    struct channel *channel = conn->channel;
    if (channel->link && credit_withdraw_receive(channel))
        link_push(channel->link);
}

void channel_disconnect(struct conn *conn)
{
    struct channel *channel = conn->channel;
    channel_begin_closing(channel);
    link_push(channel->link);
}

void channel_detach(struct conn *conn, int status)
{
    struct channel *channel = conn->channel;
    struct link *link = channel->link;
    if (link && channel->dial)
        link->role->abandon_connect(channel);
    else if (link)
        channel_send_close(channel, status);
    if (link)
        channel_leave_link(channel);
    unexpected_drop_all(channel);
    reply_drop_all(channel);
    credit_close(channel);
    durable_forget(&channel->in.dirty);
    free(channel);
    if (link && link->ready)
        link_push(link);
}
