/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding out, and remembering, that a listener cannot be reached through an RDMA adapter. */
#pragma once

#include "base/address.h"

struct context;

/* Whether the listener has lately answered over a link, and not over the adapter. */
bool scout_found_no_rdma(struct context *context, const struct address *address);

/* Starts to find that out, unless it is known or under way. It takes a little over half a second.
 */
void scout_start(struct context *context, const struct address *address);

/* Their connections and queues are left to the context. */
void scout_destroy_all(struct context *context);
