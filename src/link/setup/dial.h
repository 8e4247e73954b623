/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening connections, on the side that dials. */
#pragma once

#include "link/channel.h"

/* The `connect` slot of the link transport; see core/transport.h. */
int dial_connect(struct transport *transport, struct conn *conn);
