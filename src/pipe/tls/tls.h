/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of a tls pipe. */
#pragma once

#include "pipe/pipe.h"
#include "pipe/tls/session.h"

enum {
    TLS_MAX_PAYLOAD = 128 * KIB,
    TLS_HOLD_LIMIT = 3 * SESSION_RECORD,
    TLS_IN_SIZE = PIPE_MAX_NEED + SESSION_RECORD,
    TLS_OUT_SIZE = TLS_HOLD_LIMIT + PIPE_MAX_HEADER + TLS_MAX_PAYLOAD,
};

struct tls {
    struct pipe pipe;
    struct pipe_ops ops; /* offload_begin() replaces those for output */
    struct pipe *carrier;
    struct session *session;
    struct session_wire wire;
    struct timer key_retry; /* runs while a change of keys waits for room in the socket */
    bool dialler;
    bool heard;      /* the peer's first byte was one of TLS */
    bool secure;     /* the handshake is over; until then, plain text is held */
    uint8_t *sealed; /* reserved in the carrier, or null */
    size_t sealed_length;
    size_t held;
    uint8_t in[TLS_IN_SIZE];
    uint8_t out[TLS_OUT_SIZE];
};

static inline struct tls *tls_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tls, pipe);
}
