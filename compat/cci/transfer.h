/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages and RMA. Operations complete in posting order, whatever the connection's attribute. */
#ifndef CCI_TRANSFER_H
#define CCI_TRANSFER_H

#include "connection.h"

/* Handlers for Weft's events. Either may free a connection that the program has disconnected. */
void transfer_on_message(struct connection *connection, const weft_event *event);
void transfer_on_completion(struct connection *connection, const weft_event *event);

/* Posts a keepalive probe: an empty write, which the peer's library acknowledges unseen. */
void transfer_probe(struct connection *connection);

#endif
