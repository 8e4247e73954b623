/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tls pipe: a TLS session over another pipe, its carrier. Small chunks gather as plain text and
 * share a record; large payloads are encrypted straight from the program's memory. The carrier is
 * flushed at once, so it is either empty or full, and an empty one has room for all that is held.
 *
 * Cipher text is copied between OpenSSL's buffers and the carrier's. OpenSSL holds one record at a
 * time, so the alternative is a system call for each, which costs more. Where the kernel encrypts,
 * offload.c takes over the output.
 */
#include "pipe/tls/tls.h"

#include <stdlib.h>

#include "base/copy.h"
#include "base/module.h"
#include "pipe/tls/kernel.h"
#include "pipe/tls/offload.h"
#include "pipe/tls/record.h"

enum {
    STRAIGHT_FROM = 2 * SESSION_RECORD, /* a shorter payload is copied, to share a system call */
    SEALED_SIZE = TLS_OUT_SIZE + (TLS_OUT_SIZE / SESSION_RECORD + 3) * SESSION_OVERHEAD,
};

/* A fatal handshake_failure. OpenSSL says nothing to a caller that does not speak TLS. */
static const uint8_t refusal[] = { TLS_ALERT, 3, 3, 0, 2, 2, 40 };

/* ---- The carrier ---- */

static size_t put_sealed(struct session_wire *wire, const void *bytes, size_t length)
{
    struct tls *tls = CONTAINER_OF(wire, struct tls, wire);
    if (!tls->sealed)
        tls->sealed = tls->carrier->ops->reserve(tls->carrier, SEALED_SIZE);
    if (!tls->sealed || length > SEALED_SIZE - tls->sealed_length)
        return 0;
    memcpy(tls->sealed + tls->sealed_length, bytes, length);
    tls->sealed_length += length;
    return length;
}

static size_t get_sealed(struct session_wire *wire, void *bytes, size_t size)
{
    struct pipe *carrier = CONTAINER_OF(wire, struct tls, wire)->carrier;
    if (!pipe_has(carrier, 1))
        return 0;
    size_t length = min_size(size, carrier->in_length);
    memcpy(bytes, carrier->in, length);
    pipe_consume(carrier, length);
    return length;
}

/* Sends on what the session has put. True if the carrier is then empty. */
static bool flush_carrier(struct tls *tls)
{
    struct pipe *carrier = tls->carrier;
    if (tls->sealed)
        carrier->ops->commit(carrier, tls->sealed_length, NULL, 0);
    tls->sealed = NULL;
    tls->sealed_length = 0;
    if (carrier->committed != carrier->departed)
        carrier->ops->flush(carrier);
    tls->pipe.max_payload = min_size(carrier->max_payload, TLS_MAX_PAYLOAD);
    if (carrier->committed != carrier->departed)
        return false;
    if (!tls->pipe.status)
        tls->pipe.departed = tls->pipe.committed - tls->held;
    return true;
}

static bool flush_wire(struct session_wire *wire)
{
    return flush_carrier(CONTAINER_OF(wire, struct tls, wire));
}

/* The carrier's news is this pipe's, and so it need not be served again until it has more. */
static bool pass_news_on(struct source *source)
{
    pipe_schedule(pipe_of(source)->host.owner);
    source_let_cool(source);
    return false;
}

static bool arm(struct source *source)
{
    struct source *carrier = &tls_of(pipe_of(source))->carrier->source;
    return carrier->arm(carrier);
}

static void move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    struct source *carrier = &tls_of(pipe_of(source))->carrier->source;
    if (carrier->move)
        carrier->move(carrier, first, only);
}

/* ---- Output ---- */

static void seal(struct tls *tls, const void *tail, size_t tail_length)
{
    int status = session_encrypt(tls->session, tls->out, tls->held);
    if (status == 0 && tail_length)
        status = session_encrypt(tls->session, tail, tail_length);
    if (UNLIKELY(status < 0))
        pipe_fail(&tls->pipe, status);
    tls->held = 0;
    flush_carrier(tls);
}

/* A carrier that has broken takes nothing more, and fails once its input has been read. */
static bool can_seal(struct tls *tls)
{
    return !tls->pipe.status && flush_carrier(tls) &&
           tls->carrier->ops->reserve(tls->carrier, SEALED_SIZE);
}

static void flush(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    if (can_seal(tls) && tls->held && tls->secure)
        seal(tls, NULL, 0);
}

static uint8_t *reserve(struct pipe *pipe, size_t size)
{
    struct tls *tls = tls_of(pipe);
    if (UNLIKELY(!tls->secure))
        return tls->held + size < SESSION_RECORD ? tls->out + tls->held : NULL;
    return LIKELY(can_seal(tls)) ? tls->out + tls->held : NULL;
}

static void commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct tls *tls = tls_of(pipe);
    pipe->committed += filled + tail_length;
    tls->held += filled;
    if (tail_length >= STRAIGHT_FROM) {
        seal(tls, tail, tail_length);
        return;
    }
    copy_bytes(tls->out + tls->held, tail, tail_length);
    tls->held += tail_length;
    if (tls->held >= TLS_HOLD_LIMIT)
        seal(tls, NULL, 0);
}

static size_t backlog(struct pipe *pipe)
{
    struct pipe *carrier = tls_of(pipe)->carrier;
    return carrier->ops->backlog(carrier);
}

static bool drained(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    return pipe->status || (!tls->held && tls->carrier->ops->drained(tls->carrier));
}

/* ---- Input ---- */

/* True if `status` is success. A session that waits for a carrier that has failed fails with it. */
static bool conclude(struct tls *tls, int status)
{
    if (status == WEFT_E_AGAIN && UNLIKELY(tls->carrier->status))
        status = FAIL(tls->carrier->status, "%s", tls->carrier->failure);
    if (UNLIKELY(status < 0 && status != WEFT_E_AGAIN))
        pipe_fail(&tls->pipe, status);
    if (UNLIKELY(tls->sealed))
        flush_carrier(tls);
    return status == 0;
}

static int check_first_byte(struct tls *tls)
{
    if (tls->heard || !pipe_has(tls->carrier, 1))
        return 0;
    tls->heard = tls_can_begin_with(tls->carrier->in[0]);
    if (tls->heard)
        return 0;
    if (tls->dialler)
        return FAIL(WEFT_E_DENIED, "this side has a key, but the listener does not speak TLS; set "
                                   "WEFT_KEY_FILE there too, or check the address");
    put_sealed(&tls->wire, refusal, sizeof refusal);
    return FAIL(WEFT_E_DENIED, "the caller does not speak TLS, so it has no key");
}

static NOINLINE bool shake_hands(struct tls *tls)
{
    int status = check_first_byte(tls);
    tls->secure = conclude(tls, status < 0 ? status : session_shake_hands(tls->session));
    if (tls->secure && session_is_offloaded(tls->session))
        offload_begin(tls);
    return tls->secure;
}

static size_t decrypt(struct pipe *pipe, void *to, size_t size)
{
    struct tls *tls = tls_of(pipe);
    size_t length = 0;
    if (UNLIKELY(pipe->status) || (UNLIKELY(!tls->secure) && !shake_hands(tls)))
        return 0;
    bool has_input = session_has_input(tls->session) || pipe_has(tls->carrier, 1);
    int status = has_input ? session_decrypt(tls->session, to, size, &length) : WEFT_E_AGAIN;
    return conclude(tls, status) ? length : 0;
}

static bool fill(struct pipe *pipe, size_t need)
{
    struct tls *tls = tls_of(pipe);
    if (pipe->in_length)
        memmove(tls->in, pipe->in, pipe->in_length);
    pipe->in = tls->in;
    for (size_t length = 1; length && pipe->in_length < need; pipe->in_length += length)
        length = decrypt(pipe, tls->in + pipe->in_length, TLS_IN_SIZE - pipe->in_length);
    return pipe->in_length >= need;
}

/* ---- Life cycle ---- */

/* No close_notify: frames say where a connection ends, so a cut stream is never taken as whole. */
static void close_pipe(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    loop_remove_source(pipe->host.loop, &pipe->source);
    timer_stop(&tls->key_retry);
    session_close(tls->session);
    tls->carrier->ops->close(tls->carrier);
    free(tls);
}

static const struct pipe_ops tls_ops = {
    .reserve = reserve,
    .commit = commit,
    .flush = flush,
    .backlog = backlog,
    .drained = drained,
    .fill = fill,
    .read = decrypt,
    .close = close_pipe,
};

static int wrap(struct pipe **pipe, bool dialler)
{
    struct pipe *carrier = *pipe;
    struct tls *tls = malloc(sizeof *tls);
    if (!tls)
        return fail_with(WEFT_E_NO_MEMORY);
    memset(tls, 0, offsetof(struct tls, in)); /* the buffers cost no memory until they are used */
    tls->wire = (struct session_wire){
        .put = put_sealed,
        .get = get_sealed,
        .flush = flush_wire,
        .socket = kernel_can_encrypt() ? carrier->ops->socket(carrier) : -1,
    };
    int status = session_open(carrier->host.settings->key, dialler, &tls->wire, &tls->session);
    if (status < 0) {
        free(tls);
        return status;
    }
    tls->ops = tls_ops;
    tls->pipe = (struct pipe){ .ops = &tls->ops,
                               .remark = "OpenSSL encrypts",
                               .holds = true,
                               .max_payload = TLS_MAX_PAYLOAD,
                               .open = true,
                               .source = { .serve = carrier->host.serve, .arm = arm, .move = move },
                               .host = carrier->host };
    tls->carrier = carrier;
    tls->dialler = dialler;
    carrier->host.owner = &tls->pipe;
    carrier->source.serve = pass_news_on;
    loop_add_source(tls->pipe.host.loop, &tls->pipe.source);
    *pipe = &tls->pipe;
    return 0;
}

static int check(const struct settings *settings)
{
    struct session *session = NULL;
    struct session_wire unused = { .socket = -1 };
    int status = session_open(settings->key, true, &unused, &session);
    if (status == 0)
        session_close(session);
    return status;
}

static const struct pipe_kind tls_kind = { .name = "tls",
                                           .summary = "tcp admits only peers with the key, and "
                                                      "encrypts with TLS 1.3",
                                           .check = check,
                                           .wrap = wrap,
                                           .check_offload = kernel_check };

DEFINE_MODULE(tls_kind);
