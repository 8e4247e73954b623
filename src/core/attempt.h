/* SPDX-License-Identifier: BSD-3-Clause */
/* A connect under way: what it asks for, and which transports are still to be tried. */
#pragma once

#include "base/text.h"
#include "core/conn.h"

/* Takes the place of an adapter's `connect` slot where links are the next choice. */
typedef int adapter_connect(struct attempt *attempt, struct transport *adapter);

struct attempt {
    struct conn *conn;
    struct transport_list allowed;
    bool probe;
    /* The transport being tried should yield if the peer is on this host, since shm comes first. */
    bool shm_preferred;
    char *passed_over; /* why the transport before it was; null if there was none */

    struct transport *plan[2 * MAX_TRANSPORTS];
    uint8_t steps, next_step, redials;
    int status; /* the most telling failure so far */
    int64_t retry_until, next_pause;
    adapter_connect *connect_adapter; /* may be null */
    int64_t asked_at;                 /* through an adapter */
    struct timer pause, timeout, silence;

    uint16_t port, length;
    uint8_t bytes[]; /* the private data, then the host with its NUL */
};

/* Starts a connect. The caller has checked the address and the private data. */
int attempt_start(struct conn *conn, const struct address *address,
                  const weft_connect_options *options, adapter_connect *connect_adapter);

/* ---- For transports ---- */

static inline void attempt_address(const struct attempt *attempt, struct address *address)
{
    address->port = attempt->port;
    text_copy(address->host, sizeof address->host, (const char *)attempt->bytes + attempt->length);
}

/*
 * The transport could not connect. Detaches it, and goes on to the next or ends the connection.
 * WEFT_E_AGAIN asks to be tried once more, after the others. `reason` is as for conn_end().
 */
void attempt_failed(struct conn *conn, int status, const char *reason);

/* The same if the listener that it led to is gone: another may have taken the address. */
void attempt_redial(struct conn *conn, int status, const char *reason);

/* Nothing has failed, but the transport has a better way now. Detaches it, and calls it again. */
void attempt_repeat(struct conn *conn);
