/* SPDX-License-Identifier: BSD-3-Clause */
/* The Queue type: takes events and dispatches them. A queue may also have one listener. */
#include "binding.h"

#include <fcntl.h>
#include <stddef.h>
#include <structmember.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 64 };

/* The loop watches a duplicate, which stays open until the loop has let go of this object. */
static int open_descriptors(struct queue *self)
{
    int fd = weft_queue_fd(self->handle);
    if (fd < 0) {
        raise_failure(fd);
        return -1;
    }
    self->event_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (self->event_fd >= 0)
        self->wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->wakeup_fd < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}

static int open_queue(struct queue *self, bool has_descriptors)
{
    if (!(self->connections = PyDict_New()) || !(self->resumed = PyList_New(0)) ||
        !(self->requests = PyList_New(0)))
        return -1;
    const weft_queue_options options = { .size = sizeof options, .interruptible = true };
    int status = weft_queue_open(self->context->handle, &options, &self->handle);
    if (status < 0) {
        raise_failure(status);
        return -1;
    }
    return has_descriptors ? open_descriptors(self) : 0;
}

static PyObject *queue_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *context;
    int has_descriptors;
    if (!PyArg_ParseTuple(args, "O!p", context_type, &context, &has_descriptors))
        return NULL;
    struct queue *self = (struct queue *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->context = (struct context *)Py_NewRef(context);
    self->event_fd = self->wakeup_fd = -1;
    if (open_queue(self, has_descriptors) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void close_listener(struct queue *self)
{
    weft_listener_close(self->listener);
    self->listener = NULL;
    Py_ssize_t count = PyList_Size(self->requests);
    for (Py_ssize_t i = 0; i < count; i++)
        weft_reject(PyLong_AsVoidPtr(PyList_GetItem(self->requests, i)), NULL, 0);
    PyList_SetSlice(self->requests, 0, count, NULL);
}

static void queue_dealloc(PyObject *object)
{
    struct queue *self = (struct queue *)object;
    if (self->listener)
        close_listener(self);
    weft_queue_close(self->handle);
    if (self->event_fd >= 0)
        close(self->event_fd);
    if (self->wakeup_fd >= 0)
        close(self->wakeup_fd);
    Py_XDECREF(self->connections);
    Py_XDECREF(self->resumed);
    Py_XDECREF(self->requests);
    Py_DECREF(self->context);
    free_object(object);
}

static void dispatch_event(struct queue *self, const weft_event *event)
{
    bool is_request = event->type == WEFT_REQUEST;
    PyObject *handle = PyLong_FromVoidPtr(is_request ? (void *)event->request : event->conn);
    if (!handle) {
        PyErr_WriteUnraisable((PyObject *)self);
        return;
    }
    PyObject *conn = is_request ? NULL : PyDict_GetItem(self->connections, handle);
    if (conn) {
        /* Releasing a buffer may run Python code that drops the connection. */
        PyObject *held = Py_NewRef(PyLong_AsVoidPtr(conn));
        connection_dispatch((struct connection *)held, event);
        Py_DECREF(held);
    } else if (is_request && (!self->listener || PyList_Append(self->requests, handle) < 0)) {
        PyErr_Clear();
        weft_reject(event->request, NULL, 0);
    }
    Py_DECREF(handle);
}

/* Returns what weft_wait() did. It may copy much even if it does not sleep. */
static int take_events(struct queue *self, int64_t timeout_us)
{
    weft_event events[EVENT_BATCH];
    int count;
    WITHOUT_GIL(count = timeout_us ? weft_wait(self->handle, events, EVENT_BATCH, timeout_us)
                                   : weft_poll(self->handle, events, EVENT_BATCH));
    for (int i = 0; i < count; i++)
        dispatch_event(self, &events[i]);
    wakeup_resume_announced(self);
    return count;
}

static PyObject *queue_wait(PyObject *object, PyObject *seconds)
{
    double us = 1e6 * PyFloat_AsDouble(seconds);
    if (PyErr_Occurred())
        return NULL;
    int64_t timeout_us = us < SIGNAL_CHECK_US ? (us > 0 ? (int64_t)us + 1 : 0) : SIGNAL_CHECK_US;
    int count = take_events((struct queue *)object, timeout_us);
    if (count < 0 && count != WEFT_E_SIGNAL && count != WEFT_E_INTERRUPTED)
        return raise_failure(count);
    return PyErr_CheckSignals() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *queue_poll(PyObject *object, PyObject *unused)
{
    (void)unused;
    int count = take_events((struct queue *)object, 0);
    return count < 0 ? raise_failure(count) : Py_NewRef(Py_None);
}

static PyObject *queue_arm(PyObject *object, PyObject *unused)
{
    (void)unused;
    WITHOUT_GIL(weft_queue_arm(((struct queue *)object)->handle)); /* fails only once closed */
    Py_RETURN_NONE;
}

static PyObject *queue_listen(PyObject *object, PyObject *args)
{
    struct queue *self = (struct queue *)object;
    const char *address;
    int is_shared, status;
    if (!PyArg_ParseTuple(args, "sp", &address, &is_shared))
        return NULL;
    const weft_listen_options options = { .size = sizeof options, .shared = (uint64_t)is_shared };
    weft_listener_info info = { .size = sizeof info };
    WITHOUT_GIL(status = weft_listen(self->handle, address, &options, &self->listener));
    if (!status)
        status = weft_listener_query(self->listener, &info);
    return status < 0 ? raise_failure(status) : PyUnicode_FromString(info.address);
}

static PyObject *queue_stop_listening(PyObject *object, PyObject *unused)
{
    (void)unused;
    struct queue *self = (struct queue *)object;
    close_listener(self);
    wakeup_signal(self);
    Py_RETURN_NONE;
}

static PyMethodDef queue_methods[] = {
    { "wait", queue_wait, METH_O, NULL },
    { "poll", queue_poll, METH_NOARGS, NULL },
    { "arm", queue_arm, METH_NOARGS, NULL },
    { "listen", queue_listen, METH_VARARGS, NULL },
    { "stop_listening", queue_stop_listening, METH_NOARGS, NULL },
    { NULL },
};

static PyMemberDef queue_members[] = {
    { "resumed", T_OBJECT, offsetof(struct queue, resumed), READONLY, NULL },
    { "requests", T_OBJECT, offsetof(struct queue, requests), READONLY, NULL },
    { "event_fd", T_INT, offsetof(struct queue, event_fd), READONLY, NULL },
    { "wakeup_fd", T_INT, offsetof(struct queue, wakeup_fd), READONLY, NULL },
    { NULL },
};

static PyType_Slot queue_slots[] = {
    SLOT(Py_tp_new, queue_new),
    SLOT(Py_tp_dealloc, queue_dealloc),
    { Py_tp_methods, queue_methods },
    { Py_tp_members, queue_members },
    { 0 },
};

PyType_Spec queue_spec = {
    .name = "weft._binding.Queue",
    .basicsize = sizeof(struct queue),
    .slots = queue_slots,
};
