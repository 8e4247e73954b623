/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages and RMA. Operations end in the order in which they began, whatever the attribute. */
#ifndef CCI_TRANSFER_H
#define CCI_TRANSFER_H

#include "connection.h"

/* For Weft's events. After a completion, a connection that the program has left may be freed. */
void transfer_take_message(struct connection *connection, const weft_event *event);
void transfer_take_completion(struct connection *connection, const weft_event *event);

/* Ends the operations of a connection that has ended. It may be freed likewise. */
void transfer_fail_all(struct connection *connection, int status);

/* Starts an operation that neither program sees, and that ends when the peer's library answers. */
void transfer_probe(struct connection *connection);

#endif
