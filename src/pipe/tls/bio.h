/* SPDX-License-Identifier: BSD-3-Clause */
/* Adapts a struct session_io to a BIO, OpenSSL's stream interface. */
#pragma once

#include <openssl/bio.h>

#include "pipe/tls/io.h"

/* Both return null if memory is short. */
BIO_METHOD *bio_make_method(void);
BIO *bio_open(const BIO_METHOD *method, struct session_io *io);

/* Before the handshake: allows OpenSSL to install its sending key in the socket (kTLS). */
bool bio_offer_socket(BIO *bio);

/* After the handshake: true if OpenSSL has installed the key. Otherwise withdraws the offer. */
bool bio_settle_offload(BIO *bio);
