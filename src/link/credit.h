/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The credit that this side gives, which bounds the peer's requests that wait here for a receive.
 *
 * Every channel has a narrow window. The context's budget pays for some to have a wide one: at
 * first whoever comes, and later those that use theirs up. Once the budget is spent, wide windows
 * that lie idle are recalled.
 */
#pragma once

#include "link/channel.h"

int windows_open(struct windows *windows, size_t budget);
void windows_close(struct windows *windows);

/* Chooses the channel's first window, and puts it on its CONNECT or ACCEPT. */
void credit_open(struct channel *channel, struct frame *conn_params);
void credit_close(struct channel *channel);

/* The first limit that the peer's CONNECT or ACCEPT gives. */
uint64_t credit_first_limit(const struct link *link, const struct frame *conn_params);

/* Puts the credit as it stands on a frame. */
void credit_add(const struct channel *channel, struct frame *frame);

/* For an ACK or a FIN: adds what is due; and notes that the frame has been sent. */
void credit_prepare(struct channel *channel, struct frame *frame);
void credit_sent(struct channel *channel, const struct frame *frame);

/* Takes the `argument` of the peer's ACK or FIN. */
int credit_take_window_flags(struct channel *channel, uint32_t flags);

/* The most payload that can come to wait now. */
size_t credit_capacity(const struct channel *channel);

/* `cost` more is to wait. WEFT_E_LIMIT is for the connection, and any other error for the link. */
int credit_charge(struct channel *channel, size_t cost);
void credit_discharge(struct channel *channel, size_t cost);

/* How many of the peer's requests may await replies. The budget pays for those of a wide window. */
static inline uint32_t credit_max_replies(const struct channel *channel)
{
    return channel->in.slot ? WIRE_WIDE_REPLIES : WIRE_MAX_REPLIES;
}

/* A receive has been cancelled. True if the peer had been told of it, so that a frame is due. */
bool credit_withdraw_receive(struct channel *channel);

/* The slow path of credit_grant(): half the window is used, so new credit is due. */
void credit_make_due(struct channel *channel);

/* A request's whole cost is granted as it starts, so that a long payload streams on. */
static ALWAYS_INLINE void credit_grant(struct channel *channel, uint64_t payload)
{
    uint64_t until_credit = (uint64_t)channel->in.until_credit - WIRE_OP_COST - payload;
    channel->in.until_credit = (int64_t)until_credit;
    if (UNLIKELY(channel->in.until_credit < 0))
        credit_make_due(channel);
}
