/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up: the handlers for Weft's connection events. */
#ifndef CCI_SETUP_H
#define CCI_SETUP_H

#include "connection.h"

void setup_on_request(struct endpoint *endpoint, const weft_event *event);
void setup_on_connected(struct connection *connection, const weft_event *event);

/* Handles both a failed attempt and the end of an established connection, which it may free. */
void setup_on_closed(struct connection *connection, const weft_event *event);

/* Called when the program returns a CONNECT_REQUEST event, whether it has replied or not. */
void setup_drop_request(struct event *event);

#endif
