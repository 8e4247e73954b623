/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The Region type. New memory is a memfd that this file maps, and does not come from
 * weft_region_allocate(). So it can outlive the region, for as long as any view refers to it.
 */
#include "binding.h"

#include <sys/mman.h>
#include <unistd.h>

struct region {
    PyObject ob_base;
    weft_region *handle;
    Py_buffer view; /* of the registered object, until the region is closed */
    void *mapping;  /* or of new memory, until this object is freed */
    size_t length;
};

/* Returns the memfd. */
static int map_new_memory(struct region *self, PyObject *size)
{
    Py_ssize_t length = PyLong_AsSsize_t(size);
    if (length <= 0) {
        if (!PyErr_Occurred())
            raise_status(WEFT_E_INVALID, "a region needs a size of at least 1 byte");
        return -1;
    }
    self->length = (size_t)length;
    void *mapping = MAP_FAILED;
    int fd = memfd_create("weft-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, length) == 0)
        mapping = mmap(NULL, self->length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED) {
        PyErr_SetFromErrno(PyExc_OSError);
        if (fd >= 0)
            close(fd);
        return -1;
    }
    self->mapping = mapping;
    return fd;
}

static int register_memory(struct region *self, weft_context *context, PyObject *memory,
                           uint32_t rights)
{
    weft_region_options options = { .size = sizeof options };
    if (PyLong_CheckExact(memory)) {
        options.memfd = map_new_memory(self, memory);
        if (options.memfd < 0)
            return -1;
    } else {
        if (buffer_acquire(memory, &self->view, rights & (WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC)))
            return -1;
        self->length = (size_t)self->view.len;
    }
    void *data = self->mapping ? self->mapping : self->view.buf;
    int status = weft_region_register(context, data, self->length, rights, &options, &self->handle);
    if (status < 0)
        raise_failure(status);
    if (self->mapping)
        close((int)options.memfd);
    return status < 0 ? -1 : 0;
}

static PyObject *region_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    struct context *context;
    PyObject *memory;
    unsigned rights;
    if (!PyArg_ParseTuple(args, "O!OI", context_type, &context, &memory, &rights))
        return NULL;
    struct region *self = (struct region *)PyType_GenericAlloc(type, 0);
    if (self && register_memory(self, context->handle, memory, rights) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void revoke_access(struct region *self)
{
    /* This waits for a peer's copy that is under way. */
    WITHOUT_GIL(weft_region_close(self->handle));
    PyBuffer_Release(&self->view);
}

static PyObject *region_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    revoke_access((struct region *)object);
    Py_RETURN_NONE;
}

static void region_dealloc(PyObject *object)
{
    struct region *self = (struct region *)object;
    revoke_access(self);
    if (self->mapping)
        munmap(self->mapping, self->length);
    free_object(object);
}

static PyObject *region_query(PyObject *object, PyObject *unused)
{
    (void)unused;
    weft_region_info info = { .size = sizeof info };
    int status = weft_region_query(((struct region *)object)->handle, &info);
    if (status < 0)
        return raise_failure(status);
    return Py_BuildValue("KIn", (unsigned long long)info.remote.address, info.remote.key,
                         (Py_ssize_t)info.length);
}

static int region_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
    struct region *self = (struct region *)object;
    if (self->mapping)
        return PyBuffer_FillInfo(view, object, self->mapping, (Py_ssize_t)self->length, 0, flags);
    if (self->view.obj)
        return PyObject_GetBuffer(self->view.obj, view, flags);
    raise_failure(WEFT_E_STALE);
    return -1;
}

static PyMethodDef region_methods[] = {
    { "close", region_close, METH_NOARGS, NULL },
    { "_query", region_query, METH_NOARGS, NULL },
    { NULL },
};

static PyType_Slot region_slots[] = {
    SLOT(Py_tp_new, region_new),
    SLOT(Py_tp_dealloc, region_dealloc),
    SLOT(Py_bf_getbuffer, region_get_buffer),
    { Py_tp_methods, region_methods },
    { 0 },
};

PyType_Spec region_spec = {
    .name = "weft._binding.Region",
    .basicsize = sizeof(struct region),
    .flags = Py_TPFLAGS_BASETYPE,
    .slots = region_slots,
};
