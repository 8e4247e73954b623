/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks the objects whose memory the engine is given. */
#include "binding.h"

static const char *objection(const Py_buffer *view, bool is_writable)
{
    if (is_writable && view->readonly)
        return "the buffer is read-only; use a writable one, such as a bytearray";
    if (!PyBuffer_IsContiguous(view, 'C'))
        return "the buffer is not contiguous in C order; use numpy.ascontiguousarray() or bytes()";
    return NULL;
}

int buffer_acquire(PyObject *object, Py_buffer *view, bool is_writable)
{
    /* Without PyBUF_FORMAT, since NumPy has no format for its dates and times. */
    if (PyObject_GetBuffer(object, view, PyBUF_STRIDES) < 0)
        return -1;
    const char *reason = objection(view, is_writable);
    if (!reason)
        return 0;
    PyBuffer_Release(view);
    raise_status(WEFT_E_INVALID, reason);
    return -1;
}
