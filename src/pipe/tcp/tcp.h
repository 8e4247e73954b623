/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp pipe. Every link starts on one. */
#pragma once

#include "base/address.h"
#include "pipe/pipe.h"

extern const struct pipe_kind tcp_kind;

/* The pipe opens, or fails, later. */
int tcp_dial(const struct pipe_host *host, const union endpoint *to, struct pipe **pipe);

/* Takes over a connected socket, also on failure. */
int tcp_adopt(const struct pipe_host *host, int fd, struct pipe **pipe);

/* For an open pipe. */
void tcp_addresses(struct pipe *pipe, char local[WEFT_ADDRESS_SIZE], char peer[WEFT_ADDRESS_SIZE]);
