/* SPDX-License-Identifier: BSD-3-Clause */
/* Raises the exception that weft._errors chooses for a status. */
#include "binding.h"

static const char *status_name(int status)
{
    switch (status) {
#define NAME_CASE(name, value, text)                                                               \
    case name:                                                                                     \
        return #name;
        WEFT_STATUSES(NAME_CASE)
    default:
        return "";
    }
}

PyObject *raise_status(int status, const char *reason)
{
    /* Decode first: Python code may call the engine, which overwrites weft_last_error(). */
    PyObject *text = PyUnicode_DecodeFSDefault(reason);
    PyObject *errors = text ? PyImport_ImportModule("weft._errors") : NULL;
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "from_status", "sO", status_name(status), text) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(text);
    return NULL;
}

PyObject *raise_failure(int status)
{
    if (status == WEFT_E_STALE)
        return raise_status(status, "this object is closed, or was inherited through fork(); "
                                    "open a new one in this process");
    return raise_status(status, weft_last_error());
}
