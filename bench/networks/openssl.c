/* SPDX-License-Identifier: BSD-3-Clause */
/* The stream of network.c through plain OpenSSL, with TLS 1.3 and the cipher that Weft prefers. */
#include "network.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

enum { KEY_SIZE = 32 };

static const struct job *job;
static SSL *ssl;

static void check_ssl(bool succeeded, const char *what)
{
    if (!succeeded)
        errx(1, "%s: %s", what, ERR_error_string(ERR_get_error(), NULL));
}

/* The stream has no secrets, so any key will do. */
static unsigned server_key(SSL *session, const char *identity, unsigned char *key, unsigned room)
{
    (void)session, (void)identity, (void)room;
    memset(key, 1, KEY_SIZE);
    return KEY_SIZE;
}

static unsigned client_key(SSL *session, const char *hint, char *identity, unsigned identity_room,
                           unsigned char *key, unsigned room)
{
    snprintf(identity, identity_room, "bench");
    return server_key(session, hint, key, room);
}

static void ssl_receive(void)
{
    for (size_t done = 0, length; done < job->size; done += length)
        check_ssl(SSL_read_ex(ssl, job->memory + done, job->size - done, &length), "SSL_read");
}

step_fn *start_openssl(const struct job *given)
{
    job = given;
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    check_ssl(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
                  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"),
              "SSL_CTX_new");
    SSL_CTX_set_psk_client_callback(context, client_key);
    SSL_CTX_set_psk_server_callback(context, server_key);
    /* Otherwise each record takes two system calls. */
    SSL_CTX_set_read_ahead(context, 1);
    ssl = SSL_new(context);
    check_ssl(ssl && SSL_set_fd(ssl, connect_socket(job)), "SSL_new");
    check_ssl((job->is_client ? SSL_connect : SSL_accept)(ssl) == 1, "the handshake");
    if (job->is_client)
        return ssl_receive;
    for (size_t length;;)
        check_ssl(SSL_write_ex(ssl, job->memory, job->size, &length), "SSL_write");
}
