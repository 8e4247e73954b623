/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A TLS 1.3 session that a shared key authenticates, with ECDHE and nothing else: no certificates,
 * tickets, early data or older versions.
 */
#pragma once

#include "base/key.h"
#include "pipe/tls/wire.h"

enum {
    SESSION_RECORD = 16 * KIB, /* the most plain text in one record */
    SESSION_OVERHEAD = 64,     /* bounds what a record, and a change of keys, add to it */
};

struct session;

/* `key` and `wire` must outlive it. */
int session_open(const uint8_t key[KEY_SIZE], bool dialler, struct session_wire *wire,
                 struct session **session);
void session_close(struct session *session);

/* These give WEFT_E_AGAIN if no more bytes have come. Any other error is final. */
int session_shake_hands(struct session *session);
int session_decrypt(struct session *session, void *to, size_t size, size_t *length);

/* Whether session_decrypt() has something without the wire. */
bool session_has_input(const struct session *session);

/* The wire must have room for it all. Not for a session that is offloaded. */
int session_encrypt(struct session *session, const void *bytes, size_t length);

/* After the handshake: whether the kernel encrypts whatever is written to the wire's socket. */
bool session_is_offloaded(const struct session *session);

/* The rest is for such a session. Counts one write to the socket against the traffic key. */
void session_count_write(struct session *session, size_t length);
bool session_needs_new_key(const struct session *session);

/*
 * WEFT_E_AGAIN if the socket has no room for the announcement. Nothing can then be decrypted until
 * a later call has succeeded.
 */
int session_change_key(struct session *session);
