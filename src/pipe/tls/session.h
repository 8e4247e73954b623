/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A TLS 1.3 session, authenticated by a pre-shared key, with ECDHE. Certificates, tickets, early
 * data and older versions are all disabled.
 */
#pragma once

#include "base/key.h"
#include "pipe/tls/io.h"

enum {
    SESSION_RECORD = 16 * KIB, /* the most plain text in one record */
    SESSION_OVERHEAD = 64,     /* an upper bound on the bytes that a record and a key update add */
};

struct session;

/* `key` and `io` must outlive the session. */
int session_open(const uint8_t key[KEY_SIZE], bool dialler, struct session_io *io,
                 struct session **session);
void session_close(struct session *session);

/* Both return WEFT_E_AGAIN if they need more input. Any other error is final. */
int session_handshake(struct session *session);
int session_decrypt(struct session *session, void *to, size_t size, size_t *length);

/* True if decrypted bytes are buffered, so that session_decrypt() needs no new input. */
bool session_has_input(const struct session *session);

/* The session_io must have room for all the cipher text. Not for an offloaded session. */
int session_encrypt(struct session *session, const void *bytes, size_t length);

/* After the handshake: true if the kernel encrypts everything written to the socket (kTLS). */
bool session_is_offloaded(const struct session *session);

/* ---- Only for an offloaded session ---- */

/* Counts one write to the socket towards the traffic key's limit on records. */
void session_count_write(struct session *session, size_t length);
bool session_needs_new_key(const struct session *session);

/*
 * Returns WEFT_E_AGAIN if the socket has no room for the KeyUpdate message. Nothing can be
 * decrypted then, until a later call succeeds.
 */
int session_change_key(struct session *session);
