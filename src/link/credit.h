/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Flow control. Credit bounds the peer's unexpected operations, which wait here for a receive.
 *
 * Every channel has at least a narrow window. The context's budget pays for wide ones, each of
 * which takes a slot. Half the slots go to new channels, and the rest to channels that use up their
 * credit. When no slot is free, idle wide windows are recalled.
 */
#pragma once

#include "link/channel.h"

int windows_open(struct windows *windows, size_t budget);
void windows_close(struct windows *windows);

/* Chooses the channel's first window, and puts the credit on its CONNECT or ACCEPT. */
void credit_open(struct channel *channel, struct frame *frame);
void credit_close(struct channel *channel);

/* The first limit that the peer's CONNECT or ACCEPT gives. */
uint64_t credit_first_limit(const struct link *link, const struct frame *frame);

/* Puts the current credit on a frame. */
void credit_add(const struct channel *channel, struct frame *frame);

/*
 * Call the first to add due credit and window flags to an ACK or a FIN, and the second once it is
 * sent.
 */
void credit_prepare(struct channel *channel, struct frame *frame);
void credit_sent(struct channel *channel, const struct frame *frame);

/* Takes the enum window_flags in the `argument` of the peer's ACK or FIN. */
int credit_take_window_flags(struct channel *channel, uint32_t flags);

/* The most payload that one unexpected operation can bring now. */
size_t credit_capacity(const struct channel *channel);

/*
 * Charges an unexpected operation. WEFT_E_LIMIT fails the connection, and any other error the link.
 */
int credit_charge(struct channel *channel, size_t cost);
void credit_discharge(struct channel *channel, size_t cost);

/* How many of the peer's operations may await replies. A wide window allows more. */
static inline uint32_t credit_max_replies(const struct channel *channel)
{
    return channel->in.slot ? WIRE_WIDE_REPLIES : WIRE_MAX_REPLIES;
}

/* A receive has been cancelled. True if the peer had been told of it, so that a frame is due. */
bool credit_withdraw_receive(struct channel *channel);

/* The slow path of credit_grant(): half the window is used, so new credit is due. */
void credit_make_due(struct channel *channel);

/* Returns an operation's whole cost to the window as it starts, so that a long payload streams. */
static ALWAYS_INLINE void credit_grant(struct channel *channel, uint64_t payload)
{
    uint64_t until_credit = (uint64_t)channel->in.until_credit - WIRE_OP_COST - payload;
    channel->in.until_credit = (int64_t)until_credit;
    if (UNLIKELY(channel->in.until_credit < 0))
        credit_make_due(channel);
}
