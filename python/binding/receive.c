/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Hands messages to the program. A message leaves the connection only in the call that returns it,
 * so a receive that is cancelled while it waits loses nothing.
 */
#include "binding.h"

#include <string.h>
#include <sys/mman.h>

enum { NOT_YET = -2, HUGE_PAGE = 2 << 20 };

/* Returns the length of the next message, NOT_YET, or -1 if none will come. */
static Py_ssize_t next_length(struct connection *conn)
{
    const struct operation *incoming = conn->incoming;
    if (incoming && !incoming->status && !(incoming->pending && conn->has_ended))
        return (Py_ssize_t)incoming->length;
    if (conn->arrived && !incoming)
        return (Py_ssize_t)conn->inbox.first->length;
    if (conn->has_ended) {
        raise_ending(conn);
        return -1;
    }
    size_t announced = incoming ? 0 : inbox_announced(conn);
    if (announced > PY_SSIZE_T_MAX) {
        PyErr_NoMemory();
        return -1;
    }
    return announced ? (Py_ssize_t)announced : NOT_YET;
}

PyObject *receive_peek(PyObject *self, PyObject *unused)
{
    (void)unused;
    Py_ssize_t length = next_length((struct connection *)self);
    if (length == NOT_YET)
        Py_RETURN_NONE;
    return length < 0 ? NULL : PyLong_FromSsize_t(length);
}

/* Faulting in small pages would take longer than the transfer. */
static PyObject *new_bytes(Py_ssize_t length)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, length);
    if (bytes && length >= 2 * (Py_ssize_t)HUGE_PAGE) {
        char *data = PyBytes_AsString(bytes);
        size_t skipped = -(uintptr_t)data % HUGE_PAGE;
        madvise(data + skipped, ((size_t)length - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return bytes;
}

/* Makes the receive of a long message into new bytes. */
static struct operation *new_private_receive(Py_ssize_t length)
{
    PyObject *bytes = new_bytes(length);
    struct operation *op = bytes ? operation_of_one(bytes, false) : NULL;
    if (op)
        op->is_private = true;
    Py_XDECREF(bytes);
    return op;
}

/* Gives the announced message its buffer: that of `into`, or new bytes. Returns None. */
static PyObject *admit_long(struct connection *conn, struct operation *into, Py_ssize_t length)
{
    struct operation *op =
        into ? (struct operation *)Py_NewRef((PyObject *)into) : new_private_receive(length);
    if (!op)
        return NULL;
    op->length = (size_t)length;
    conn->incoming = op;
    operation_start(conn, op, 1);
    inbox_admit(conn, op->views[0].buf, (uintptr_t)op);
    Py_RETURN_NONE;
}

/* `view` is null for a receive that returns bytes. */
static PyObject *copy_out(const Py_buffer *view, const void *data, Py_ssize_t length)
{
    if (!view)
        return PyBytes_FromStringAndSize(data, length);
    if (view->buf != data && length)
        memmove(view->buf, data, (size_t)length);
    return PyLong_FromSsize_t(length);
}

static PyObject *take_short(struct connection *conn, const Py_buffer *view, Py_ssize_t length)
{
    PyObject *result = copy_out(view, conn->inbox.first->data, length);
    if (result && inbox_drop_first(conn) < 0)
        Py_CLEAR(result);
    if (result)
        conn->arrived--;
    return result;
}

/* The message is copied only if another receive admitted it, such as one that was cancelled. */
static PyObject *take_long(struct connection *conn, const Py_buffer *view, Py_ssize_t length)
{
    const struct operation *op = conn->incoming;
    if (op->pending)
        Py_RETURN_NONE;
    PyObject *result = op->is_private && !view ? Py_NewRef(op->views[0].obj)
                                               : copy_out(view, op->views[0].buf, length);
    if (result)
        Py_CLEAR(conn->incoming);
    return result;
}

/* `into` holds the program's buffer, and is null for a receive that returns bytes. */
static PyObject *take_next(struct connection *conn, struct operation *into)
{
    const Py_buffer *view = into ? into->views : NULL;
    Py_ssize_t length = next_length(conn);
    if (length == NOT_YET)
        Py_RETURN_NONE;
    if (length < 0)
        return NULL;
    if (view && view->len < length) {
        char reason[WEFT_TEXT_SIZE];
        PyOS_snprintf(reason, sizeof reason,
                      "the next message has %zd bytes and the buffer only %zd; "
                      "the message is kept, so receive it into a larger buffer",
                      length, view->len);
        return raise_status(WEFT_E_TOO_LONG, reason);
    }
    if (conn->incoming)
        return take_long(conn, view, length);
    return conn->arrived ? take_short(conn, view, length) : admit_long(conn, into, length);
}

PyObject *receive_take(PyObject *self, PyObject *unused)
{
    (void)unused;
    return take_next((struct connection *)self, NULL);
}

PyObject *receive_take_into(PyObject *self, PyObject *buffer)
{
    struct operation *into = operation_of_one(buffer, true);
    PyObject *result = into ? take_next((struct connection *)self, into) : NULL;
    Py_XDECREF((PyObject *)into);
    return result;
}
