/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tls pipe: a TLS session on top of a tcp pipe, the *carrier*. Short chunks are batched as
 * plain text and share a record. Long payloads are encrypted from the program's memory without a
 * copy.
 *
 * The carrier is flushed after every batch, so it is either empty or blocked. An empty carrier
 * always has room for the cipher text of a whole batch.
 *
 * Cipher text is copied between OpenSSL's buffers and the carrier's. OpenSSL buffers one record at
 * a time, so avoiding the copy would take a system call per record, which costs more. Under kTLS,
 * offload.c replaces the output slots.
 */
#include "pipe/tls/tls.h"

#include <stdlib.h>

#include "base/copy.h"
#include "base/module.h"
#include "pipe/tls/kernel.h"
#include "pipe/tls/offload.h"
#include "pipe/tls/record.h"

enum {
    NO_COPY_FROM = 2 * SESSION_RECORD, /* a shorter payload is copied, to share a system call */
    MAX_CIPHER_SIZE = TLS_OUT_SIZE + (TLS_OUT_SIZE / SESSION_RECORD + 3) * SESSION_OVERHEAD,
};

/* A fatal handshake_failure alert. OpenSSL sends none to a dialler that does not speak TLS. */
static const uint8_t refusal_alert[] = { TLS_ALERT, 3, 3, 0, 2, 2, 40 };

/* ---- The carrier ---- */

/* Reserves room for the largest batch, which relies on the tcp pipe accepting a shorter commit. */
static size_t tls_put_cipher(struct session_io *io, const void *bytes, size_t length)
{
    struct tls *tls = CONTAINER_OF(io, struct tls, io);
    if (!tls->cipher)
        tls->cipher = tls->carrier->ops->reserve(tls->carrier, MAX_CIPHER_SIZE);
    if (!tls->cipher || length > MAX_CIPHER_SIZE - tls->cipher_length)
        return 0;
    memcpy(tls->cipher + tls->cipher_length, bytes, length);
    tls->cipher_length += length;
    return length;
}

static size_t tls_get_cipher(struct session_io *io, void *bytes, size_t size)
{
    struct pipe *carrier = CONTAINER_OF(io, struct tls, io)->carrier;
    if (!pipe_has(carrier, 1))
        return 0;
    size_t length = min_size(size, carrier->in_length);
    memcpy(bytes, carrier->in, length);
    pipe_consume(carrier, length);
    return length;
}

/* Commits and flushes the session's cipher text. Returns true if the carrier is then empty. */
static bool tls_flush_carrier(struct tls *tls)
{
    struct pipe *carrier = tls->carrier;
    if (tls->cipher)
        carrier->ops->commit(carrier, tls->cipher_length, NULL, 0);
    tls->cipher = NULL;
    tls->cipher_length = 0;
    if (carrier->committed != carrier->departed)
        carrier->ops->flush(carrier);
    tls->pipe.max_payload = min_size(carrier->max_payload, TLS_MAX_PAYLOAD);
    if (carrier->committed != carrier->departed)
        return false;
    if (!tls->pipe.status)
        tls->pipe.departed = tls->pipe.committed - tls->held;
    return true;
}

static bool tls_flush_io(struct session_io *io)
{
    return tls_flush_carrier(CONTAINER_OF(io, struct tls, io));
}

/*
 * The carrier's service: schedules the service of the tls pipe's owner, which does the reading and
 * writing. The carrier then needs no service until its socket is ready again.
 */
static bool tls_serve_carrier(struct source *source)
{
    pipe_schedule(pipe_of(source)->host.owner);
    source_let_cool(source);
    return false;
}

static bool tls_arm(struct source *source)
{
    struct source *carrier = &tls_of(pipe_of(source))->carrier->source;
    return carrier->arm(carrier);
}

static void tls_move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    struct source *carrier = &tls_of(pipe_of(source))->carrier->source;
    if (carrier->move)
        carrier->move(carrier, first, only);
}

/* ---- Output ---- */

/* Encrypts the held plain text and then `tail`, and flushes the carrier. */
static void tls_encrypt(struct tls *tls, const void *tail, size_t tail_length)
{
    int status = session_encrypt(tls->session, tls->out, tls->held);
    if (status == 0 && tail_length)
        status = session_encrypt(tls->session, tail, tail_length);
    if (UNLIKELY(status < 0))
        pipe_fail(&tls->pipe, status);
    tls->held = 0;
    tls_flush_carrier(tls);
}

/*
 * True if the carrier has room for a batch. A broken carrier never has, and reports its failure
 * once its input has been read.
 */
static bool tls_can_encrypt(struct tls *tls)
{
    return !tls->pipe.status && tls_flush_carrier(tls) &&
           tls->carrier->ops->reserve(tls->carrier, MAX_CIPHER_SIZE);
}

static void tls_flush(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    if (tls_can_encrypt(tls) && tls->held && tls->secure)
        tls_encrypt(tls, NULL, 0);
}

static uint8_t *tls_reserve(struct pipe *pipe, size_t size)
{
    struct tls *tls = tls_of(pipe);
    if (UNLIKELY(!tls->secure))
        return tls->held + size < SESSION_RECORD ? tls->out + tls->held : NULL;
    return LIKELY(tls_can_encrypt(tls)) ? tls->out + tls->held : NULL;
}

static void tls_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tls *tls = tls_of(pipe);
    pipe->committed += filled + tail_length;
    tls->held += filled;
    if (tail_length >= NO_COPY_FROM) {
        tls_encrypt(tls, tail, tail_length);
        return;
    }
    copy_bytes(tls->out + tls->held, tail, tail_length);
    tls->held += tail_length;
    if (tls->held >= TLS_HOLD_LIMIT)
        tls_encrypt(tls, NULL, 0);
}

static size_t tls_backlog(struct pipe *pipe)
{
    struct pipe *carrier = tls_of(pipe)->carrier;
    return carrier->ops->backlog(carrier);
}

static bool tls_drained(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    return pipe->status || (!tls->held && tls->carrier->ops->drained(tls->carrier));
}

/* ---- Input ---- */

/*
 * Handles the result of a session call, and returns true for success. Waiting for input from a
 * carrier that has failed is a failure. Also sends any output of the call, such as an alert.
 */
static bool tls_handle_result(struct tls *tls, int status)
{
    if (status == WEFT_E_AGAIN && UNLIKELY(tls->carrier->status))
        status = FAIL(tls->carrier->status, "%s", tls->carrier->failure);
    if (UNLIKELY(status < 0 && status != WEFT_E_AGAIN))
        pipe_fail(&tls->pipe, status);
    if (UNLIKELY(tls->cipher))
        tls_flush_carrier(tls);
    return status == 0;
}

static int tls_check_first_byte(struct tls *tls)
{
    if (tls->peer_speaks_tls || !pipe_has(tls->carrier, 1))
        return 0;
    tls->peer_speaks_tls = tls_can_begin_with(tls->carrier->in[0]);
    if (tls->peer_speaks_tls)
        return 0;
    if (tls->dialler)
        return FAIL(WEFT_E_DENIED, "this side has a key, but the listener does not speak TLS; set "
                                   "WEFT_KEY_FILE there too, or check the address");
    tls_put_cipher(&tls->io, refusal_alert, sizeof refusal_alert);
    return FAIL(WEFT_E_DENIED, "the caller does not speak TLS, so it has no key");
}

static NOINLINE bool tls_handshake(struct tls *tls)
{
    int status = tls_check_first_byte(tls);
    tls->secure = tls_handle_result(tls, status < 0 ? status : session_handshake(tls->session));
    if (tls->secure && session_is_offloaded(tls->session))
        offload_begin(tls);
    return tls->secure;
}

static size_t tls_read(struct pipe *pipe, void *to, size_t size)
{
    struct tls *tls = tls_of(pipe);
    size_t length = 0;
    if (UNLIKELY(pipe->status) || (UNLIKELY(!tls->secure) && !tls_handshake(tls)))
        return 0;
    bool has_input = session_has_input(tls->session) || pipe_has(tls->carrier, 1);
    int status = has_input ? session_decrypt(tls->session, to, size, &length) : WEFT_E_AGAIN;
    return tls_handle_result(tls, status) ? length : 0;
}

static bool tls_fill(struct pipe *pipe, size_t need)
{
    struct tls *tls = tls_of(pipe);
    if (pipe->in_length)
        memmove(tls->in, pipe->in, pipe->in_length);
    pipe->in = tls->in;
    for (size_t length = 1; length && pipe->in_length < need; pipe->in_length += length)
        length = tls_read(pipe, tls->in + pipe->in_length, TLS_IN_SIZE - pipe->in_length);
    return pipe->in_length >= need;
}

/* ---- Life cycle ---- */

/* Sends no close_notify: frames mark a connection's end, so truncation is always detected. */
static void tls_close(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    loop_remove_source(pipe->host.loop, &pipe->source);
    timer_stop(&tls->key_retry);
    session_close(tls->session);
    tls->carrier->ops->close(tls->carrier);
    free(tls);
}

static const struct pipe_ops tls_ops = {
    .reserve = tls_reserve,
    .commit = tls_commit,
    .flush = tls_flush,
    .backlog = tls_backlog,
    .drained = tls_drained,
    .fill = tls_fill,
    .read = tls_read,
    .close = tls_close,
};

static int tls_wrap(struct pipe **pipe, bool dialler)
{
    struct pipe *carrier = *pipe;
    struct tls *tls = malloc(sizeof *tls);
    if (!tls)
        return fail_with(WEFT_E_NO_MEMORY);
    memset(tls, 0, offsetof(struct tls, in)); /* leaves the buffers' pages untouched */
    tls->io = (struct session_io){
        .put = tls_put_cipher,
        .get = tls_get_cipher,
        .flush = tls_flush_io,
        .socket = kernel_can_encrypt() ? carrier->ops->socket(carrier) : -1,
    };
    int status = session_open(carrier->host.settings->key, dialler, &tls->io, &tls->session);
    if (status < 0) {
        free(tls);
        return status;
    }
    tls->ops = tls_ops;
    tls->pipe =
        (struct pipe){ .ops = &tls->ops,
                       .remark = "OpenSSL encrypts",
                       .holds = true,
                       .max_payload = TLS_MAX_PAYLOAD,
                       .open = true,
                       .source = { .serve = carrier->host.serve, .arm = tls_arm, .move = tls_move },
                       .host = carrier->host };
    tls->carrier = carrier;
    tls->dialler = dialler;
    carrier->host.owner = &tls->pipe;
    carrier->source.serve = tls_serve_carrier;
    loop_add_source(tls->pipe.host.loop, &tls->pipe.source);
    *pipe = &tls->pipe;
    return 0;
}

static int tls_check(const struct settings *settings)
{
    struct session *session = NULL;
    struct session_io unused = { .socket = -1 };
    int status = session_open(settings->key, true, &unused, &session);
    if (status == 0)
        session_close(session);
    return status;
}

static const struct pipe_kind tls_kind = { .name = "tls",
                                           .summary = "tcp admits only peers with the key, and "
                                                      "encrypts with TLS 1.3",
                                           .check = tls_check,
                                           .wrap = tls_wrap,
                                           .check_offload = kernel_check };

DEFINE_MODULE(tls_kind);
