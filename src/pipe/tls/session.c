/* SPDX-License-Identifier: BSD-3-Clause */
/* TLS sessions on OpenSSL. */
#include "pipe/tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "pipe/tls/bio.h"
#include "pipe/tls/gate.h"

/* Both suites use SHA-256, the hash that the pre-shared key is bound to. */
#define SUITES "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256"

/* OpenSSL never changes traffic keys by itself, and RFC 8446 allows AES-GCM 2^24.5 records. */
enum { RECORDS_PER_KEY = 8192 };

static const unsigned char identity[] = "weft-1";
static const unsigned char key_suite[] = { 0x13, 0x01 }; /* the first of SUITES */

/* Lives as long as its tls pipe, and is used under that pipe's context's lock. */
struct session {
    SSL *ssl;
    const uint8_t *key;
    size_t records; /* sent under the present traffic key */
    bool offloaded;
};

/* Shared by all sessions of the process. The mutex guards their creation. */
static pthread_mutex_t shared_mutex = PTHREAD_MUTEX_INITIALIZER;
static SSL_CTX *shared_context;
static BIO_METHOD *io_method;

/*
 * Returns the reason of OpenSSL's error, and clears the thread's error queue, because the program
 * may use OpenSSL on this thread too.
 */
static const char *take_openssl_error(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "no reason is given";
}

/* ---- The pre-shared key, which OpenSSL takes in the form of a session to resume ---- */

static SSL_SESSION *make_psk_session(SSL *ssl)
{
    const struct session *session = SSL_get_app_data(ssl);
    const SSL_CIPHER *suite = SSL_CIPHER_find(ssl, key_suite);
    SSL_SESSION *wrapped = SSL_SESSION_new();
    if (wrapped && suite && SSL_SESSION_set1_master_key(wrapped, session->key, KEY_SIZE) &&
        SSL_SESSION_set_cipher(wrapped, suite) &&
        SSL_SESSION_set_protocol_version(wrapped, TLS1_3_VERSION))
        return wrapped;
    SSL_SESSION_free(wrapped);
    return NULL;
}

static int on_use_psk(SSL *ssl, const EVP_MD *digest, const unsigned char **name, size_t *length,
                      SSL_SESSION **wrapped)
{
    (void)digest;
    *name = identity;
    *length = sizeof identity - 1;
    *wrapped = make_psk_session(ssl);
    return *wrapped != NULL;
}

/* Ignores the identity: there is only one key, and the peer must prove that it has the key. */
static int on_find_psk(SSL *ssl, const unsigned char *name, size_t length, SSL_SESSION **wrapped)
{
    (void)name;
    (void)length;
    *wrapped = make_psk_session(ssl);
    return *wrapped != NULL;
}

static SSL_CTX *make_ssl_context(void)
{
    /* NO_ATEXIT takes effect only if the program has not initialised OpenSSL yet. */
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) || !gate_watch_for_clean_up())
        return NULL;
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, SUITES) || !SSL_CTX_set_num_tickets(context, 0)) {
        SSL_CTX_free(context);
        return NULL;
    }
    /* The system's configuration may have set these. */
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT |
                                       SSL_OP_NO_TLSv1_3);
    SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL); /* there are no certificates */
    SSL_CTX_set_block_padding(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_use_session_callback(context, on_use_psk);
    SSL_CTX_set_psk_find_session_callback(context, on_find_psk);
    return context;
}

/* ---- Sessions ---- */

/* After one success, `shared_context` and `io_method` never change, and need no lock. */
static bool make_shared_parts(void)
{
    pthread_mutex_lock(&shared_mutex);
    if (!shared_context)
        shared_context = make_ssl_context();
    if (!io_method)
        io_method = bio_make_method();
    bool made = shared_context && io_method;
    pthread_mutex_unlock(&shared_mutex);
    return made;
}

/* Only output is offered to the kernel, so each direction has a BIO of its own. */
static SSL *make_ssl(struct session *session, struct session_io *io)
{
    SSL *ssl = make_shared_parts() ? SSL_new(shared_context) : NULL;
    if (!ssl)
        return NULL;
    SSL_set0_rbio(ssl, bio_open(io_method, io));
    SSL_set0_wbio(ssl, bio_open(io_method, io));
    if (!SSL_get_rbio(ssl) || !SSL_get_wbio(ssl) || !SSL_set_app_data(ssl, session)) {
        SSL_free(ssl);
        return NULL;
    }
    if (io->socket >= 0 && bio_offer_socket(SSL_get_wbio(ssl)))
        SSL_set_options(ssl, SSL_OP_ENABLE_KTLS);
    return ssl;
}

static int ssl_open(const uint8_t key[KEY_SIZE], bool dialler, struct session_io *io,
                    struct session **session)
{
    struct session *made = malloc(sizeof *made);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    *made = (struct session){ .key = key };
    made->ssl = make_ssl(made, io);
    if (!made->ssl) {
        free(made);
        return FAIL(WEFT_E_SYSTEM, "OpenSSL cannot set up TLS 1.3: %s", take_openssl_error());
    }
    (dialler ? SSL_set_connect_state : SSL_set_accept_state)(made->ssl);
    *session = made;
    return 0;
}

void session_close(struct session *session)
{
    if (gate_enter() == 0) {
        SSL_free(session->ssl);
        gate_leave(0);
    }
    free(session);
}

/* True if the last call is waiting for input, or for room to finish a key update. */
static bool ssl_must_wait(const struct session *session)
{
    return (SSL_want_read(session->ssl) && BIO_should_read(SSL_get_rbio(session->ssl))) ||
           (session->offloaded && SSL_want_write(session->ssl));
}

static int ssl_handshake(struct session *session)
{
    int result = SSL_do_handshake(session->ssl);
    if (result != 1 && SSL_get_error(session->ssl, result) == SSL_ERROR_WANT_READ)
        return WEFT_E_AGAIN;
    /* Without resumption the server sent a certificate, and has not proved that it has the key. */
    if (result == 1 && SSL_session_reused(session->ssl)) {
        session->offloaded = bio_settle_offload(SSL_get_wbio(session->ssl));
        return 0;
    }
    return FAIL(WEFT_E_DENIED,
                "the TLS handshake failed; check that WEFT_KEY_FILE names the same key on both "
                "sides (TLS: %s)",
                result == 1 ? "the peer ignored the key" : take_openssl_error());
}

static int ssl_decrypt(struct session *session, void *to, size_t size, size_t *length)
{
    /* Avoids SSL_get_error(), which would also report errors that the program left queued. */
    BIO_clear_retry_flags(SSL_get_rbio(session->ssl));
    if (SSL_read_ex(session->ssl, to, size, length))
        return 0;
    if (ssl_must_wait(session))
        return WEFT_E_AGAIN;
    return FAIL(WEFT_E_PROTOCOL, "the encrypted stream was altered on its way (TLS: %s)",
                take_openssl_error());
}

bool session_has_input(const struct session *session)
{
    return SSL_pending(session->ssl) > 0;
}

bool session_is_offloaded(const struct session *session)
{
    return session->offloaded;
}

void session_count_write(struct session *session, size_t length)
{
    session->records += length / SESSION_RECORD + 1;
}

bool session_needs_new_key(const struct session *session)
{
    return session->records > RECORDS_PER_KEY;
}

static int ssl_change_key(struct session *session)
{
    SSL *ssl = session->ssl;
    if ((SSL_in_init(ssl) || SSL_key_update(ssl, SSL_KEY_UPDATE_NOT_REQUESTED)) &&
        SSL_do_handshake(ssl) == 1) {
        session->records = 0;
        return 0;
    }
    if (SSL_want_write(ssl))
        return WEFT_E_AGAIN;
    return FAIL(WEFT_E_SYSTEM, "OpenSSL cannot change the traffic key: %s", take_openssl_error());
}

static int ssl_encrypt(struct session *session, const void *bytes, size_t length)
{
    size_t written = 0;
    session_count_write(session, length);
    if (UNLIKELY(session_needs_new_key(session)) &&
        SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        session->records = 0;
    if (!length || SSL_write_ex(session->ssl, bytes, length, &written))
        return 0;
    return FAIL(WEFT_E_SYSTEM, "OpenSSL cannot encrypt: %s", take_openssl_error());
}

/* ---- Entry points: each holds the gate around its use of OpenSSL ---- */

int session_open(const uint8_t key[KEY_SIZE], bool dialler, struct session_io *io,
                 struct session **session)
{
    return gate_enter() < 0 ? WEFT_E_SYSTEM : gate_leave(ssl_open(key, dialler, io, session));
}

int session_handshake(struct session *session)
{
    return gate_enter() < 0 ? WEFT_E_SYSTEM : gate_leave(ssl_handshake(session));
}

int session_decrypt(struct session *session, void *to, size_t size, size_t *length)
{
    return gate_enter() < 0 ? WEFT_E_SYSTEM : gate_leave(ssl_decrypt(session, to, size, length));
}

int session_encrypt(struct session *session, const void *bytes, size_t length)
{
    return gate_enter() < 0 ? WEFT_E_SYSTEM : gate_leave(ssl_encrypt(session, bytes, length));
}

int session_change_key(struct session *session)
{
    return gate_enter() < 0 ? WEFT_E_SYSTEM : gate_leave(ssl_change_key(session));
}
