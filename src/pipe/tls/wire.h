/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a TLS session's cipher text goes and comes from. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct session_wire {
    /* Each returns the bytes that it moved. */
    size_t (*put)(struct session_wire *wire, const void *bytes, size_t length);
    size_t (*get)(struct session_wire *wire, void *bytes, size_t length);
    /* True if all that was put has now been written to `socket`. */
    bool (*flush)(struct session_wire *wire);
    int socket; /* -1 unless the kernel may take over the encrypting */
};
