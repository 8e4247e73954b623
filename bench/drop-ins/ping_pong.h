/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of an 8-byte ping-pong. Each drop-in has a file that implements these functions. Like the
 * native version, they busy-poll and ask for no send completions.
 */
#ifndef WEFT_BENCH_PING_PONG_H
#define WEFT_BENCH_PING_PONG_H

#include "../pair.h"

enum { MESSAGE_SIZE = sizeof(uint64_t) };

/* Connects the two sides over loopback. The server passes its address with send_to_peer(). */
void connect_side(bool is_client);

void send_message(uint64_t word);
uint64_t receive_message(void);

/* Ends the program unless a call returned 0. */
#define MUST(call) must_be_zero((long)(call), #call)

static inline void must_be_zero(long status, const char *call)
{
    if (status != 0)
        errx(1, "%s gave %ld", call, status);
}

#endif
