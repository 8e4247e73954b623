/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * weft._binding: the part of the Python package that must be in C. It keeps buffers alive while the
 * engine uses them, and turns events into state that an exception cannot lose. It never waits for
 * a peer, except in Queue.wait() and Context.close(). _binding.pyi states each method's contract.
 *
 * Locks. The GIL guards every field, unless its comment says "engine's lock". The engine calls only
 * inbox_place(), which runs no Python. So a thread may take the engine's lock while it has the GIL.
 *
 * Errors. A function that fails sets a Python exception, and returns null or -1.
 *
 * Files, in order. Each calls only those listed before it.
 *   errors.c      raises the package's exceptions
 *   ending.c      explains why a connection cannot be used
 *   buffer.c      checks the objects whose memory the engine is given
 *   wakeup.c      tells the thread that waits on a queue what to resume
 *   inbox.c       chooses where each message lands
 *   context.c     the Context type
 *   region.c      the Region type
 *   operation.c   the Operation type: buffers in flight
 *   post.c        posts sends and accesses
 *   receive.c     hands messages to the program
 *   connection.c  the Connection type
 *   queue.c       the Queue type: takes events, and listens
 *   module.c      the module itself
 */
#pragma once

#include <Python.h>

#include <stdbool.h>
#include <weft.h>

/*
 * Up to this length a copy is cheaper than a hand-over between threads. Such a message is received
 * ahead of the program, and is posted without releasing the GIL.
 */
enum { SHORT_MESSAGE = 64 << 10 };

/*
 * A wait checks for signals at least this often. A signal does not end the wait by itself if it
 * comes before the sleep, or goes to another thread.
 */
enum { SIGNAL_CHECK_US = 200000 };

struct context {
    PyObject ob_base;
    weft_context *handle;
    weft_pool *pool; /* places the messages of all connections */
};

/* Many connections may share a queue. One thread at a time takes its events. */
struct queue {
    PyObject ob_base;
    struct context *context;
    weft_queue *handle;
    /*
     * Maps a weft_conn to its struct connection, without owning it. An event is dispatched some
     * time after it was taken, and another thread may have freed the connection by then.
     */
    PyObject *connections;
    PyObject *resumed;            /* a list of the waiters for Python to resume */
    struct connection *announced; /* engine's lock: a long message has come for each of these */
    int event_fd, wakeup_fd;      /* for an event loop; otherwise -1 */
    weft_listener *listener;
    PyObject *requests; /* a list of the listener's unanswered weft_request handles */
};

/* A short message that was received ahead of the program. */
struct message {
    struct message *next;
    size_t length;
    char data[];
};

/* A connection's incoming messages. The engine's lock guards all of it. */
struct inbox {
    struct message *first, *last; /* the last ones may still be arriving */
    size_t bytes;                 /* the memory of that list */
    bool is_stalled;              /* a short message waits until the list shrinks */
    size_t announced;             /* the length of a long message that waits behind the list */
    void *target;                 /* the buffer for that message, once the program has asked */
    uint64_t target_id;
};

/* Lives as long as Python refers to it. Closing it releases every buffer at once. */
struct connection {
    PyObject ob_base;
    struct queue *queue, *send_queue;
    weft_conn *handle; /* null once closed */
    PyObject *key;     /* in the `connections` of both queues */
    bool is_connected, has_ended;
    struct operation *in_flight; /* owns a reference to each */
    struct operation *incoming;  /* the receive of a long message, until the program takes it */
    size_t arrived;              /* how many messages at the front of the inbox are whole */
    PyObject *waiters;           /* a list; resumed by a message or by a change of state */
    struct inbox inbox;
    struct connection *next_announced; /* engine's lock */
    bool is_announced;                 /* engine's lock */
};

/* One call's operations. It holds their buffers until the last has ended, awaited or not. */
struct operation {
    PyVarObject ob_base;
    struct operation *next, **link; /* in the connection's `in_flight` */
    Py_ssize_t pending;             /* events still to come */
    int status;                     /* of the first that failed */
    size_t length;                  /* of a received message */
    bool is_private;                /* it receives into bytes that the program has not seen */
    PyObject *waiter;
    Py_buffer views[];
};

extern PyTypeObject *context_type, *queue_type, *operation_type;
extern PyType_Spec context_spec, queue_spec, connection_spec, operation_spec, region_spec;

/* A slot holds a function as a data pointer, which ISO C does not allow and POSIX does. */
#define SLOT(id, function)                                                                         \
    {                                                                                              \
        id, __extension__(void *)(function)                                                        \
    }

/* Runs a statement with the GIL released. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved = PyEval_SaveThread();                                                \
        statement;                                                                                 \
        PyEval_RestoreThread(saved);                                                               \
    } while (0)

/* Ends every tp_dealloc. An instance of a heap type owns a reference to its type. */
static inline void free_object(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    (__extension__(freefunc) PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

/* errors.c. Both return null. */
PyObject *raise_status(int status, const char *reason);
/* For a call of the engine that has just failed on this thread. */
PyObject *raise_failure(int status);

/* ending.c. Raises the reason why the connection has ended, and returns null. */
PyObject *raise_ending(struct connection *conn);

/* buffer.c. Gets a view of memory that is contiguous. */
int buffer_acquire(PyObject *object, Py_buffer *view, bool is_writable);

/* wakeup.c */
/* Makes the queue's wait or descriptor return. It needs no GIL. */
void wakeup_signal(struct queue *queue);
/* These two add to the queue's `resumed`. */
void wakeup_resume(struct queue *queue, PyObject *waiter);
void wakeup_resume_receivers(struct connection *conn);
/* Lists the connection as having a long message, and signals. It needs the engine's lock. */
void wakeup_announce(struct connection *conn);
void wakeup_resume_announced(struct queue *queue);

/* inbox.c */
int inbox_place(weft_placement *placement, void *user);
/* Gives the length of the next message if it is long and has no buffer yet, or else 0. */
size_t inbox_announced(struct connection *conn);
/* Lets the announced message flow into `target`. Its event will have `id`. */
void inbox_admit(struct connection *conn, void *target, uint64_t id);
int inbox_drop_first(struct connection *conn);
/* For a connection that the engine has freed. */
void inbox_clear(struct connection *conn);

/* operation.c */
/* Makes an operation that holds a view of each item of a tuple. */
struct operation *operation_new(PyObject *buffers, bool is_writable);
struct operation *operation_of_one(PyObject *buffer, bool is_writable);
void operation_start(struct connection *conn, struct operation *op, Py_ssize_t events);
/* Counts events. After the last, it resumes the waiter and drops the connection's reference. */
void operation_advance(struct queue *queue, struct operation *op, Py_ssize_t events, int status);
void operation_release(struct operation *op);

/* post.c: methods of Connection. */
PyObject *post_send(PyObject *self, PyObject *args);
PyObject *post_access(PyObject *self, PyObject *args);
PyObject *post_finish(PyObject *self, PyObject *operation);

/* receive.c: methods of Connection. */
PyObject *receive_peek(PyObject *self, PyObject *unused);
PyObject *receive_take(PyObject *self, PyObject *unused);
PyObject *receive_take_into(PyObject *self, PyObject *buffer);

/* connection.c */
void connection_dispatch(struct connection *conn, const weft_event *event);
