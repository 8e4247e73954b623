/* SPDX-License-Identifier: BSD-3-Clause */
/* Posts sends and accesses to remote memory, and reports how they ended. */
#include "binding.h"

/* The arguments of one weft_post(). */
struct batch {
    weft_op *ops;
    weft_buffer *buffers;
    int count;
    size_t bytes;
};

/* Makes a buffer of each view, and room for `count` operations. */
static int batch_open(struct batch *batch, const struct operation *op, Py_ssize_t count)
{
    size_t views = (size_t)Py_SIZE((PyObject *)op);
    *batch = (struct batch){ .count = (int)count };
    if (count <= INT_MAX)
        batch->ops = PyMem_Malloc((size_t)count * sizeof(weft_op) + views * sizeof(weft_buffer));
    if (!batch->ops) {
        PyErr_NoMemory();
        return -1;
    }
    batch->buffers = (weft_buffer *)(batch->ops + count);
    for (size_t i = 0; i < views; i++) {
        batch->buffers[i] = (weft_buffer){ op->views[i].buf, (size_t)op->views[i].len };
        batch->bytes += batch->buffers[i].length;
    }
    return 0;
}

/* Returns the error that stopped the batch, or 0. */
static int post_all(weft_conn *conn, const struct batch *batch, int *posted)
{
    while (*posted < batch->count) {
        int count = weft_post(conn, batch->ops + *posted, batch->count - *posted);
        if (count < 0)
            return count;
        *posted += count;
    }
    return 0;
}

static int batch_post(struct connection *conn, struct operation *op, const struct batch *batch)
{
    weft_conn *handle = conn->handle;
    if (!handle) {
        raise_ending(conn);
        return -1;
    }
    if (!batch->count)
        return 0;
    /* Started first, since another thread may dispatch an event before the post returns. */
    operation_start(conn, op, batch->count);
    int status, posted = 0;
    if (batch->bytes > SHORT_MESSAGE)
        WITHOUT_GIL(status = post_all(handle, batch, &posted));
    else
        status = post_all(handle, batch, &posted);
    if (!status)
        return 0;
    operation_advance(conn->send_queue, op, batch->count - posted, status);
    if (posted)
        return 0; /* the program must wait for those that were posted */
    if (status == WEFT_E_CLOSED || !conn->handle)
        raise_ending(conn);
    else
        raise_failure(status);
    return -1;
}

PyObject *post_send(PyObject *self, PyObject *args)
{
    PyObject *buffers;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &buffers))
        return NULL;
    struct batch batch;
    struct operation *op = operation_new(buffers, false);
    if (!op || batch_open(&batch, op, 1) < 0) {
        Py_XDECREF((PyObject *)op);
        return NULL;
    }
    batch.ops[0] = (weft_op){ .type = WEFT_SEND,
                              .id = (uintptr_t)op,
                              .buffers = batch.buffers,
                              .count = (uint32_t)PyTuple_Size(buffers) };
    if (batch_post((struct connection *)self, op, &batch) < 0)
        Py_CLEAR(op);
    PyMem_Free(batch.ops);
    return (PyObject *)op;
}

/* Fills in the batch: a copy of `model` for each remote, with its buffer if there are buffers. */
static int batch_aim(struct batch *batch, PyObject *remotes, weft_op model)
{
    for (int i = 0; i < batch->count; i++) {
        unsigned long long address, length;
        if (!PyArg_ParseTuple(PyTuple_GetItem(remotes, i), "KIK", &address, &model.remote.key,
                              &length))
            return -1;
        model.remote.address = address;
        model.buffers = model.count ? &batch->buffers[i] : NULL;
        if (model.count && model.buffers->length > length) {
            char reason[WEFT_TEXT_SIZE];
            PyOS_snprintf(reason, sizeof reason,
                          "the access has %zu bytes and the remote memory only %llu; "
                          "use a shorter buffer or a longer slice",
                          model.buffers->length, length);
            raise_status(WEFT_E_RANGE, reason);
            return -1;
        }
        batch->ops[i] = model;
    }
    return 0;
}

PyObject *post_access(PyObject *self, PyObject *args)
{
    weft_op model = { 0 };
    PyObject *remotes, *buffers;
    unsigned long long operand = 0, compare = 0;
    if (!PyArg_ParseTuple(args, "IIO!O!|KK", &model.type, &model.flags, &PyTuple_Type, &remotes,
                          &PyTuple_Type, &buffers, &operand, &compare))
        return NULL;
    model.count = PyTuple_Size(buffers) > 0;
    if (model.count && PyTuple_Size(buffers) != PyTuple_Size(remotes))
        return raise_status(WEFT_E_INVALID, "each remote needs one buffer");
    struct batch batch;
    struct operation *op = operation_new(buffers, model.type != WEFT_WRITE);
    if (!op || batch_open(&batch, op, PyTuple_Size(remotes)) < 0) {
        Py_XDECREF((PyObject *)op);
        return NULL;
    }
    model.flags |= WEFT_MAY_FAIL;
    model.id = (uintptr_t)op;
    model.operand = operand;
    model.compare = compare;
    if (batch_aim(&batch, remotes, model) < 0 ||
        batch_post((struct connection *)self, op, &batch) < 0)
        Py_CLEAR(op);
    PyMem_Free(batch.ops);
    return (PyObject *)op;
}

PyObject *post_finish(PyObject *self, PyObject *operation)
{
    struct operation *op = (struct operation *)operation;
    if (Py_TYPE(operation) != operation_type || op->pending)
        return raise_status(WEFT_E_STATE, "only an operation that has ended can be finished");
    operation_release(op); /* a traceback may keep the operation for long */
    if (op->status == WEFT_E_CANCELLED || op->status == WEFT_E_CLOSED)
        return raise_ending((struct connection *)self);
    if (op->status < 0)
        return raise_status(op->status, weft_strerror(op->status));
    Py_RETURN_NONE;
}
