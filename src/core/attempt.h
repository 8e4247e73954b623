/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An attempt is a connect in progress: its parameters, and the transports that are still to be
 * tried. It lives from weft_connect() until the connection is established or closed.
 */
#pragma once

#include "base/text.h"
#include "core/conn.h"

/* Wraps an RDMA adapter's `connect` slot, where links are the fallback. */
typedef int adapter_connect(struct attempt *attempt, struct transport *adapter);

struct attempt {
    struct conn *conn;
    struct transport_list allowed;
    bool probe;
    /* The transport being tried should yield if the peer is on this host, since shm comes first. */
    bool shm_preferred;
    char *passed_over; /* why the earlier transports failed; null if none did */

    struct transport *plan[2 * MAX_TRANSPORTS];
    uint8_t steps, next_step, redials;
    int status; /* the most informative failure so far */
    int64_t retry_until, next_pause;
    adapter_connect *connect_adapter; /* may be null */
    int64_t asked_at;                 /* when the connect through the adapter began */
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
 * The transport could not connect. Detaches it, and tries the next transport or ends the
 * connection. With WEFT_E_AGAIN, the transport is tried once more after the others. `reason` is
 * static, the route's failure, or null.
 */
void attempt_failed(struct conn *conn, int status, const char *reason);

/*
 * The listener that the transport had reached is gone. Starts over, since another may have the
 * address.
 */
void attempt_redial(struct conn *conn, int status, const char *reason);

/* Detaches the transport and calls its `connect` again, because it has a better link now. */
void attempt_repeat(struct conn *conn);
