/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells the thread that waits on a queue what to resume. A waiter is any object that Python has
 * attached, such as a future. Only that thread may resume one, so other threads list it and signal.
 */
#include "binding.h"

#include <sys/eventfd.h>

void wakeup_signal(struct queue *queue)
{
    if (queue->wakeup_fd >= 0)
        eventfd_write(queue->wakeup_fd, 1);
    else
        weft_queue_interrupt(queue->handle);
}

void wakeup_resume(struct queue *queue, PyObject *waiter)
{
    if (PyList_Append(queue->resumed, waiter) < 0)
        PyErr_WriteUnraisable(waiter);
}

void wakeup_resume_receivers(struct connection *conn)
{
    for (Py_ssize_t i = 0; i < PyList_Size(conn->waiters); i++)
        wakeup_resume(conn->queue, PyList_GetItem(conn->waiters, i));
}

void wakeup_announce(struct connection *conn)
{
    if (conn->is_announced)
        return;
    conn->is_announced = true;
    conn->next_announced = conn->queue->announced;
    conn->queue->announced = conn;
    wakeup_signal(conn->queue);
}

void wakeup_resume_announced(struct queue *queue)
{
    if (weft_lock(queue->context->handle) < 0)
        return;
    struct connection *conn = queue->announced;
    for (queue->announced = NULL; conn; conn = conn->next_announced) {
        conn->is_announced = false;
        wakeup_resume_receivers(conn);
    }
    weft_unlock(queue->context->handle);
}
