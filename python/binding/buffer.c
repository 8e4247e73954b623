/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks the objects whose memory the engine is given. */
#include "binding.h"

/* Whether a format of the struct module has the code O, outside the names between colons. */
static bool holds_objects(const char *format)
{
    for (bool in_name = false; format && *format; format++) {
        in_name ^= *format == ':';
        if (*format == 'O' && !in_name)
            return true;
    }
    return false;
}

static const char *objection(const Py_buffer *view, bool is_writable)
{
    if (is_writable && view->readonly)
        return "the buffer is read-only; use a writable one, such as a bytearray";
    if (holds_objects(view->format))
        return "the buffer holds Python objects, which are addresses; pickle it first";
    if (!PyBuffer_IsContiguous(view, 'C'))
        return "the buffer is not contiguous in C order; use numpy.ascontiguousarray() or bytes()";
    return NULL;
}

int buffer_acquire(PyObject *object, Py_buffer *view, bool is_writable)
{
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear(); /* NumPy has no format for its dates and times */
        if (PyObject_GetBuffer(object, view, PyBUF_STRIDES) < 0)
            return -1;
    }
    const char *reason = objection(view, is_writable);
    if (!reason)
        return 0;
    PyBuffer_Release(view);
    raise_status(WEFT_E_INVALID, reason);
    return -1;
}
