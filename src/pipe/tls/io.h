/* SPDX-License-Identifier: BSD-3-Clause */
/* The callbacks through which a TLS session sends and receives cipher text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct session_io {
    /* Both return the number of bytes moved: 0 if there is no room, or no input. */
    size_t (*put)(struct session_io *io, const void *bytes, size_t length);
    size_t (*get)(struct session_io *io, void *bytes, size_t length);
    /* Returns true if everything passed to put() has now been written to `socket`. */
    bool (*flush)(struct session_io *io);
    int socket; /* the socket to offer for kTLS, or -1 */
};
