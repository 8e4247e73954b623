/* SPDX-License-Identifier: BSD-3-Clause */
/* The Context type. Freeing one does not close it, since a close may wait for peers. */
#include "binding.h"

static PyObject *context_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    weft_options options = { .size = sizeof options };
    Py_ssize_t path_length;
    if (!PyArg_ParseTuple(args, "zz#", &options.transports, &options.key_file, &path_length))
        return NULL;
    struct context *self = (struct context *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;

    const weft_pool_options placing = { .size = sizeof placing,
                                        .place = inbox_place,
                                        .place_late = true };
    int status = weft_open(&options, &self->handle, NULL);
    if (!status)
        status = weft_pool_open(self->handle, &placing, &self->pool);
    if (status < 0) {
        raise_failure(status);
        weft_close(self->handle);
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyObject *context_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    weft_context *handle = ((struct context *)object)->handle;
    weft_queue *queue;
    if (weft_queue_open(handle, NULL, &queue) < 0)
        Py_RETURN_NONE; /* closed already, or inherited */

    /* weft_close() alone would wait too, but nothing could interrupt it. */
    int count = weft_shutdown(queue);
    while (count == 0) {
        weft_event shut_down;
        WITHOUT_GIL(count = weft_wait(queue, &shut_down, 1, SIGNAL_CHECK_US));
        if (count == 0 && PyErr_CheckSignals() < 0)
            return NULL;
    }
    WITHOUT_GIL(weft_close(handle));
    Py_RETURN_NONE;
}

static PyMethodDef context_methods[] = {
    { "close", context_close, METH_NOARGS, NULL },
    { NULL },
};

static PyType_Slot context_slots[] = {
    SLOT(Py_tp_new, context_new),
    { Py_tp_methods, context_methods },
    { 0 },
};

PyTypeObject *context_type;
PyType_Spec context_spec = {
    .name = "weft._binding.Context",
    .basicsize = sizeof(struct context),
    .slots = context_slots,
};
