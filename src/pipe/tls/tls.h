/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The state of a tls pipe. Each file of this folder calls only those above it:
 *
 *   gate.c, kernel.c, bio.c  OpenSSL and fork(); the check for kTLS; OpenSSL's stream interface
 *   session.c                the TLS session
 *   offload.c                the output slots under kTLS
 *   tls.c                    the other slots, and the life cycle
 */
#pragma once

#include "pipe/pipe.h"
#include "pipe/tls/session.h"

enum {
    TLS_MAX_PAYLOAD = 128 * KIB,
    TLS_HOLD_LIMIT = 3 * SESSION_RECORD, /* a full batch of plain text */
    TLS_IN_SIZE = PIPE_MAX_NEED + SESSION_RECORD,
    TLS_OUT_SIZE = TLS_HOLD_LIMIT + PIPE_MAX_HEADER + TLS_MAX_PAYLOAD,
};

/*
 * A tls pipe. wrap() creates it on top of an open tcp pipe, its *carrier*, which it then owns. It
 * is open at once, but holds its output back until the TLS handshake, which fill() drives, has made
 * it `secure`. It fails on a TLS error, or after the last input of a failed carrier. The close()
 * slot frees both pipes. The context's lock guards it.
 */
struct tls {
    struct pipe pipe;
    struct pipe_ops ops; /* a copy, because offload_begin() replaces the output slots */
    struct pipe *carrier;
    struct session *session;
    struct session_io io;
    struct timer key_retry; /* runs while a key update waits for room in the socket */
    bool dialler;
    bool peer_speaks_tls; /* the peer's first byte has arrived, and can start a TLS record */
    bool secure;          /* the TLS handshake has succeeded */
    uint8_t *cipher;      /* the chunk reserved in the carrier for cipher text, or null */
    size_t cipher_length; /* bytes written to `cipher` */
    size_t held;          /* bytes of plain text in `out` */
    uint8_t in[TLS_IN_SIZE];
    uint8_t out[TLS_OUT_SIZE];
};

static inline struct tls *tls_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tls, pipe);
}
