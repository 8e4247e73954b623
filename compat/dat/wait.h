/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocks a thread until an object is ready. The waiting thread polls the adapter meanwhile. */
#ifndef DAT_WAIT_H
#define DAT_WAIT_H

#include "condition.h"
#include "ia.h"

struct wait {
    struct object *object;
    struct condition *ready; /* signalled when the object may be ready */
    bool (*is_over)(const void *object);
    DAT_TIMEOUT timeout;
    bool interruptible; /* by a signal */
};

/*
 * Releases the lock while it waits. Fails with DAT_TIMEOUT_EXPIRED, with DAT_INTERRUPTED_CALL, or
 * with WAIT_ABORTED if the object was freed meanwhile; `*locked` may then be null.
 */
DAT_RETURN object_wait(weft_context **locked, const struct wait *wait);

#define WAIT_ABORTED FAILURE(DAT_ABORT, DAT_SUB_INTERRUPTED)

#endif
