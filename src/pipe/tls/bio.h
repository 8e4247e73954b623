/* SPDX-License-Identifier: BSD-3-Clause */
/* A session's wire as a BIO, which is OpenSSL's interface to a stream. */
#pragma once

#include <openssl/bio.h>

#include "pipe/tls/wire.h"

/* Both give null if memory is short. */
BIO_METHOD *bio_make_method(void);
BIO *bio_open(const BIO_METHOD *method, struct session_wire *wire);

/* Before the handshake: lets OpenSSL give its sending key to the wire's socket. */
bool bio_offer_socket(BIO *bio);

/* After it: whether OpenSSL has done so. If not, it never will. */
bool bio_settle_offload(BIO *bio);
