/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocks a thread until an object is ready, while that thread does the adapter's work. */
#ifndef DAT_WAIT_H
#define DAT_WAIT_H

#include "condition.h"
#include "ia.h"

struct wait {
    struct object *object;
    struct condition *ready; /* the object's own */
    bool (*is_over)(const void *object);
    DAT_TIMEOUT timeout;
    bool interruptible; /* by a signal */
};

/*
 * Gives up the lock while it waits. Errors: DAT_TIMEOUT_EXPIRED, DAT_INTERRUPTED_CALL, and
 * WAIT_ABORTED if the object was freed meanwhile.
 */
DAT_RETURN wait_for(weft_context **held, const struct wait *wait);

#define WAIT_ABORTED FAILURE(DAT_ABORT, DAT_SUB_INTERRUPTED)

#endif
