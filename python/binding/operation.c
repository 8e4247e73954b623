/* SPDX-License-Identifier: BSD-3-Clause */
/* The Operation type: buffers that the engine is using, and the outcome. */
#include "binding.h"

#include <stddef.h>
#include <structmember.h>

struct operation *operation_new(PyObject *buffers, bool is_writable)
{
    Py_ssize_t count = PyTuple_Size(buffers);
    struct operation *op = (struct operation *)PyType_GenericAlloc(operation_type, count);
    for (Py_ssize_t i = 0; op && i < count; i++)
        if (buffer_acquire(PyTuple_GetItem(buffers, i), &op->views[i], is_writable) < 0)
            Py_CLEAR(op);
    return op;
}

struct operation *operation_of_one(PyObject *buffer, bool is_writable)
{
    PyObject *buffers = PyTuple_Pack(1, buffer);
    struct operation *op = buffers ? operation_new(buffers, is_writable) : NULL;
    Py_XDECREF(buffers);
    return op;
}

void operation_start(struct connection *conn, struct operation *op, Py_ssize_t events)
{
    Py_INCREF((PyObject *)op);
    op->pending = events;
    op->next = conn->in_flight;
    op->link = &conn->in_flight;
    if (op->next)
        op->next->link = &op->next;
    conn->in_flight = op;
}

void operation_advance(struct queue *queue, struct operation *op, Py_ssize_t events, int status)
{
    if (!op->pending)
        return;
    if (!op->status)
        op->status = status;
    op->pending -= events;
    if (op->pending)
        return;
    *op->link = op->next;
    if (op->next)
        op->next->link = op->link;
    if (op->waiter)
        wakeup_resume(queue, op->waiter);
    Py_DECREF(op);
}

void operation_release(struct operation *op)
{
    for (Py_ssize_t i = 0; i < Py_SIZE((PyObject *)op); i++)
        PyBuffer_Release(&op->views[i]);
}

static void operation_dealloc(PyObject *object)
{
    struct operation *op = (struct operation *)object;
    operation_release(op);
    Py_XDECREF(op->waiter);
    free_object(object);
}

static PyMemberDef operation_members[] = {
    { "pending", T_PYSSIZET, offsetof(struct operation, pending), READONLY, NULL },
    { "waiter", T_OBJECT, offsetof(struct operation, waiter), 0, NULL },
    { NULL },
};

static PyType_Slot operation_slots[] = {
    SLOT(Py_tp_dealloc, operation_dealloc),
    { Py_tp_members, operation_members },
    { 0 },
};

PyTypeObject *operation_type;
PyType_Spec operation_spec = {
    .name = "weft._binding.Operation",
    .basicsize = sizeof(struct operation),
    .itemsize = sizeof(Py_buffer),
    .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = operation_slots,
};
