/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp pipe. Every link starts on one, so the link's set-up creates it through these calls. */
#pragma once

#include "base/address.h"
#include "pipe/pipe.h"

extern const struct pipe_kind tcp_kind;

/* Starts to connect. The pipe opens or fails later, and then schedules its owner's service. */
int tcp_dial(const struct pipe_host *host, const union endpoint *to, struct pipe **pipe);

/* Makes an open pipe of a connected socket. Takes ownership of `fd`, even on failure. */
int tcp_adopt(const struct pipe_host *host, int fd, struct pipe **pipe);

/* Formats the two addresses of an open pipe. */
void tcp_addresses(struct pipe *pipe, char local[WEFT_ADDRESS_SIZE], char peer[WEFT_ADDRESS_SIZE]);
