/* SPDX-License-Identifier: BSD-3-Clause */
/* The Connection type: its life, and what its events change. */
#include "binding.h"

#include <stddef.h>
#include <structmember.h>

/* Defined here, since queue.c comes later and only this file checks for a Queue. */
PyTypeObject *queue_type;

static int enter_in_queues(struct connection *self)
{
    self->key = PyLong_FromVoidPtr(self->handle);
    PyObject *address = PyLong_FromVoidPtr(self);
    bool is_entered = self->key && address &&
                      PyDict_SetItem(self->queue->connections, self->key, address) == 0 &&
                      PyDict_SetItem(self->send_queue->connections, self->key, address) == 0;
    Py_XDECREF(address);
    return is_entered ? 0 : -1;
}

static void leave_queue(struct connection *self, struct queue *queue)
{
    if (self->key && PyDict_GetItem(queue->connections, self->key))
        PyDict_DelItem(queue->connections, self->key);
}

static int open_handle(struct connection *self)
{
    /*
     * Each caller waits for its own operations, so the program limits how many there are. The
     * timeout would drop the messages that a closed peer has left, if the program took them late.
     */
    const weft_conn_options options = { .size = sizeof options,
                                        .user = self,
                                        .send_queue = self->send_queue->handle,
                                        .pool = self->queue->context->pool,
                                        .depth = INT32_MAX,
                                        .close_timeout_us = WEFT_FOREVER };
    int status = weft_conn_open(self->queue->handle, &options, &self->handle);
    if (status < 0) {
        raise_failure(status);
        return -1;
    }
    return enter_in_queues(self);
}

static PyObject *connection_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *queue, *send_queue;
    if (!PyArg_ParseTuple(args, "O!O!", queue_type, &queue, queue_type, &send_queue))
        return NULL;
    struct connection *self = (struct connection *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->queue = (struct queue *)Py_NewRef(queue);
    self->send_queue = (struct queue *)Py_NewRef(send_queue);
    self->waiters = PyList_New(0);
    if (!self->waiters || open_handle(self) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void close_handle(struct connection *self)
{
    weft_conn *handle = self->handle;
    if (!handle)
        return;
    self->handle = NULL;
    self->has_ended = true;
    self->arrived = 0;
    leave_queue(self, self->queue);
    leave_queue(self, self->send_queue);
    /* This fails after fork(), and the engine may have been changing the inbox at that moment. */
    if (weft_conn_close(handle) == 0)
        inbox_clear(self);
    wakeup_resume_announced(self->queue);
    wakeup_resume_receivers(self);
    Py_CLEAR(self->incoming);
    while (self->in_flight)
        operation_advance(self->send_queue, self->in_flight, self->in_flight->pending,
                          WEFT_E_CANCELLED);
    wakeup_signal(self->queue);
    wakeup_signal(self->send_queue);
}

static PyObject *connection_close(PyObject *self, PyObject *unused)
{
    (void)unused;
    close_handle((struct connection *)self);
    Py_RETURN_NONE;
}

static void connection_dealloc(PyObject *object)
{
    struct connection *self = (struct connection *)object;
    close_handle(self);
    Py_XDECREF(self->key);
    Py_XDECREF(self->waiters);
    Py_DECREF(self->queue);
    Py_DECREF(self->send_queue);
    free_object(object);
}

void connection_dispatch(struct connection *conn, const weft_event *event)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an id is the address of its operation. */
    struct operation *op = (struct operation *)(uintptr_t)event->id;
    switch (event->type) {
    case WEFT_CONNECTED:
        conn->is_connected = true;
        break;
    case WEFT_CLOSED:
        conn->has_ended = true;
        break;
    case WEFT_RECV:
        if (op)
            operation_advance(conn->queue, op, 1, event->status);
        else if (event->status == WEFT_OK)
            conn->arrived++;
        break;
    default:
        operation_advance(conn->send_queue, op, 1, event->status);
        return;
    }
    wakeup_resume_receivers(conn);
}

static PyObject *connection_connect(PyObject *self, PyObject *args)
{
    const char *address;
    long long timeout_us, retry_us;
    if (!PyArg_ParseTuple(args, "sLL", &address, &timeout_us, &retry_us))
        return NULL;
    const weft_connect_options options = { .size = sizeof options,
                                           .timeout_us = timeout_us,
                                           .retry_us = retry_us };
    int status = weft_connect(((struct connection *)self)->handle, address, &options);
    return status < 0 ? raise_failure(status) : Py_NewRef(Py_None);
}

static PyObject *connection_accept(PyObject *self, PyObject *handle)
{
    weft_request *request = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
    int status = weft_accept(request, ((struct connection *)self)->handle, NULL, 0);
    return status < 0 ? raise_failure(status) : Py_NewRef(Py_None);
}

static PyObject *connection_established(PyObject *object, PyObject *unused)
{
    (void)unused;
    struct connection *self = (struct connection *)object;
    if (self->is_connected)
        Py_RETURN_TRUE;
    return self->has_ended ? raise_ending(self) : Py_NewRef(Py_None);
}

static PyObject *connection_query(PyObject *self, PyObject *unused)
{
    (void)unused;
    weft_conn_info info = { .size = sizeof info };
    int status = weft_conn_query(((struct connection *)self)->handle, &info);
    if (status < 0)
        return raise_failure(status);
    return Py_BuildValue("sssN", info.transport, info.local, info.peer,
                         PyBool_FromLong(info.state >= WEFT_STATE_CLOSING));
}

static PyMethodDef connection_methods[] = {
    { "connect", connection_connect, METH_VARARGS, NULL },
    { "accept", connection_accept, METH_O, NULL },
    { "established", connection_established, METH_NOARGS, NULL },
    { "query", connection_query, METH_NOARGS, NULL },
    { "close", connection_close, METH_NOARGS, NULL },
    { "send", post_send, METH_VARARGS, NULL },
    { "access", post_access, METH_VARARGS, NULL },
    { "finish", post_finish, METH_O, NULL },
    { "peek", receive_peek, METH_NOARGS, NULL },
    { "take", receive_take, METH_NOARGS, NULL },
    { "take_into", receive_take_into, METH_O, NULL },
    { NULL },
};

static PyMemberDef connection_members[] = {
    { "waiters", T_OBJECT, offsetof(struct connection, waiters), READONLY, NULL },
    { "has_ended", T_BOOL, offsetof(struct connection, has_ended), READONLY, NULL },
    { NULL },
};

static PyType_Slot connection_slots[] = {
    SLOT(Py_tp_new, connection_new),
    SLOT(Py_tp_dealloc, connection_dealloc),
    { Py_tp_methods, connection_methods },
    { Py_tp_members, connection_members },
    { 0 },
};

PyType_Spec connection_spec = {
    .name = "weft._binding.Connection",
    .basicsize = sizeof(struct connection),
    .slots = connection_slots,
};
