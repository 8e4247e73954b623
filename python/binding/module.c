/* SPDX-License-Identifier: BSD-3-Clause */
/* The module weft._binding: its types, constants and functions. */
#include "binding.h"

#define CONSTANT(name)                                                                             \
    {                                                                                              \
#name, WEFT_##name                                                                         \
    }
static const struct {
    const char *name;
    long value;
} constants[] = {
    CONSTANT(WRITE),        CONSTANT(READ),          CONSTANT(FETCH_ADD),   CONSTANT(COMPARE_SWAP),
    CONSTANT(FLUSH),        CONSTANT(DURABLE),       CONSTANT(ALLOW_READ),  CONSTANT(ALLOW_WRITE),
    CONSTANT(ALLOW_ATOMIC), CONSTANT(ALLOW_DURABLE), CONSTANT(MAX_BUFFERS),
};

static PyObject *module_keygen(PyObject *module, PyObject *args)
{
    (void)module;
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    int status = weft_keygen(path);
    return status < 0 ? raise_failure(status) : Py_NewRef(Py_None);
}

static PyMethodDef module_functions[] = {
    { "keygen", module_keygen, METH_VARARGS, NULL },
    { NULL },
};

static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "weft._binding",
    .m_size = -1,
    .m_methods = module_functions,
};

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    if (type && PyModule_AddType(module, type) < 0)
        Py_CLEAR(type);
    return type;
}

static int fill_module(PyObject *module)
{
    if (!(context_type = add_type(module, &context_spec)) ||
        !(queue_type = add_type(module, &queue_spec)) ||
        !(operation_type = add_type(module, &operation_spec)) ||
        !add_type(module, &connection_spec) || !add_type(module, &region_spec))
        return -1;
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    return PyModule_AddStringConstant(module, "VERSION", weft_version());
}

PyMODINIT_FUNC PyInit__binding(void);

PyMODINIT_FUNC PyInit__binding(void)
{
    PyObject *module = PyModule_Create(&module_definition);
    if (module && fill_module(module) < 0)
        Py_CLEAR(module);
    return module;
}
