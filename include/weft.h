/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Weft: connections, messages, remote memory and completion queues between Linux processes.
 *
 * A program opens a context, and in it queues, listeners, connections and regions. It posts
 * operations on a connection, and each operation ends in an event on a queue. A message goes from a
 * send to a receive that the peer has posted. A write, read or atomic accesses the peer's region,
 * without the peer's program.
 *
 * The model is that of RDMA verbs:
 *
 * - A connection is a reliable queue pair (RC QP), with its rdma_cm id.
 * - An operation is a work request, and its buffers are the scatter-gather list.
 * - A queue is a completion queue (CQ), and an event is a work completion or a CM event.
 * - A pool is a shared receive queue (SRQ).
 * - A region is a memory region (MR), its key is the rkey, and a domain is a protection domain.
 *
 * Errors. A call that can fail returns a negative weft_status, and otherwise 0 or a count.
 * weft_last_error() then gives the cause and the remedy. A call that fails changes nothing. Each
 * call lists its own errors. Any call can also return WEFT_E_NULL, WEFT_E_STALE, WEFT_E_INVALID,
 * WEFT_E_NO_MEMORY, WEFT_E_NO_FILES or WEFT_E_SYSTEM.
 *
 * Handles. They look like pointers, but are checked. A handle gives WEFT_E_STALE if it was closed,
 * is of the wrong kind, or was inherited through fork().
 *
 * Options. Each options and info struct begins with `size`; set that to the size of the struct. A
 * zero field means the default. A null options pointer means all defaults. Strings are copied.
 *
 * Later releases. Structs with a `size` may grow. weft_buffer, weft_remote, weft_op and weft_event
 * never do. New statuses and kinds may appear, so skip unknown ones. A new type of event comes only
 * to a program that asks for it.
 *
 * Threads. Every call is thread-safe. No call is async-signal-safe, and a thread must not be
 * cancelled inside one.
 *
 * Times are in microseconds, and any timeout may be WEFT_FOREVER. docs/transports.md lists where an
 * RDMA adapter differs.
 */
#ifndef WEFT_H
#define WEFT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

#define WEFT_VERSION "0.2.0"

#define WEFT_FOREVER (-1)          /* a timeout that never expires */
#define WEFT_MAX_PRIVATE_DATA 2048 /* bytes on connect, accept and reject */
#define WEFT_MAX_BUFFERS 256       /* buffers in one operation */
#define WEFT_PLACED_BUFFERS 16     /* buffers that a pool's place function can name */
#define WEFT_HEAD_SIZE 256         /* bytes of a message that a pool's place function sees */
#define WEFT_CONSUMED 0x10000      /* a place function's answer: it has taken the whole message */
#define WEFT_ADDRESS_SIZE 80       /* holds any numeric address, with its NUL */
#define WEFT_TEXT_SIZE 384         /* holds any explanation, with its NUL */

typedef struct weft_context weft_context;
typedef struct weft_queue weft_queue;
typedef struct weft_listener weft_listener;
typedef struct weft_request weft_request;
typedef struct weft_conn weft_conn;
typedef struct weft_pool weft_pool;
typedef struct weft_region weft_region;

/* ---- Errors ---- */

/* clang-format off */
#define WEFT_STATUSES(X) \
    X(WEFT_OK,               0, "success") \
    X(WEFT_E_AGAIN,         -1, "the connection's send queue is full; poll, then post again") \
    X(WEFT_E_NULL,          -2, "a required argument is null") \
    X(WEFT_E_STALE,         -3, "stale handle: the object was closed, or is of another kind") \
    X(WEFT_E_INVALID,       -4, "invalid argument") \
    X(WEFT_E_ADDRESS,       -5, "malformed address; write host:port or [v6]:port") \
    X(WEFT_E_SETTING,       -6, "a setting has an unknown value") \
    X(WEFT_E_IN_USE,        -7, "the port is in use; choose another, or 0 for any") \
    X(WEFT_E_NO_MEMORY,     -8, "out of memory") \
    X(WEFT_E_NO_FILES,      -9, "out of file descriptors; raise ulimit -n") \
    X(WEFT_E_SYSTEM,       -10, "a system call failed") \
    X(WEFT_E_STATE,        -11, "the call is not allowed in this state") \
    X(WEFT_E_BUSY,         -12, "the object is still in use; close its users first") \
    X(WEFT_E_UNSUPPORTED,  -13, "not supported by this build, system or transport") \
    X(WEFT_E_INTERRUPTED,  -14, "the wait was interrupted") \
    X(WEFT_E_SIGNAL,       -15, "a signal ended the wait") \
    X(WEFT_E_RESOLVE,      -16, "the host name does not resolve") \
    X(WEFT_E_REFUSED,      -17, "nothing listens at that address") \
    X(WEFT_E_REJECTED,     -18, "the listener rejected the request") \
    X(WEFT_E_UNREACHABLE,  -19, "the host cannot be reached") \
    X(WEFT_E_NO_TRANSPORT, -20, "no transport works for both sides; check WEFT_TRANSPORT") \
    X(WEFT_E_TIMEOUT,      -21, "no answer came in time") \
    X(WEFT_E_CLOSED,       -22, "the connection is closing or closed") \
    X(WEFT_E_CANCELLED,    -23, "cancelled, by weft_cancel() or because the connection ended") \
    X(WEFT_E_ABORTED,      -24, "the connection was aborted with work undone") \
    X(WEFT_E_PEER_DIED,    -25, "the peer's process ended") \
    X(WEFT_E_PEER_SILENT,  -26, "the peer's host fell silent") \
    X(WEFT_E_PROTOCOL,     -27, "the peer does not follow Weft's protocol") \
    X(WEFT_E_LIMIT,        -28, "a limit was reached; see weft info") \
    X(WEFT_E_TOO_LONG,     -29, "the message is longer than its receive") \
    X(WEFT_E_NO_REGION,    -30, "the target has no region with that key") \
    X(WEFT_E_RANGE,        -31, "the access lies outside the region") \
    X(WEFT_E_RIGHTS,       -32, "the region's rights do not allow that access") \
    X(WEFT_E_DOMAIN,       -33, "the region is confined to another domain") \
    X(WEFT_E_ALIGNMENT,    -34, "an atomic operation needs an 8-byte aligned address") \
    X(WEFT_E_NOT_DURABLE,  -35, "the memory is not durable; register a shared mapping of a file") \
    X(WEFT_E_STORAGE,      -36, "the target could not write the data to its storage") \
    X(WEFT_E_ACCESS,       -37, "an RDMA adapter refused the access: key, range, rights or domain") \
    X(WEFT_E_KEY_FILE,     -38, "the key file is missing, damaged or open to other users") \
    X(WEFT_E_DENIED,       -39, "denied: another key, none, or another user's process") \
    X(WEFT_E_TOO_LATE,     -40, "too late to cancel: a message has taken the receive")
/* clang-format on */

enum weft_status {
#define WEFT_STATUS_ENUMERATOR(name, value, text) name = (value),
    WEFT_STATUSES(WEFT_STATUS_ENUMERATOR)
#undef WEFT_STATUS_ENUMERATOR
};

/* Returns the fixed text of a status. Never null. */
WEFT_API const char *weft_strerror(int status);

/*
 * Returns why this thread's latest failed call failed. The text is never null, and is valid until
 * the thread's next call.
 */
WEFT_API const char *weft_last_error(void);

/* Returns the version of the library in use. WEFT_VERSION is the version of the header. */
WEFT_API const char *weft_version(void);

/* ---- Operations and events ---- */

enum weft_type {
    /* Operations. Each ends exactly once, in an event of the same type. */
    WEFT_SEND = 1,     /* sends a message into the peer's oldest receive */
    WEFT_RECV,         /* offers buffers for one message */
    WEFT_WRITE,        /* copies the buffers to remote memory (RDMA write) */
    WEFT_READ,         /* copies remote memory to the buffers (RDMA read) */
    WEFT_ATOMIC_WRITE, /* stores `operand` in 8 aligned bytes at once; takes no buffers */
    WEFT_FETCH_ADD,    /* adds `operand`; 8 bytes of buffers get the old value */
    WEFT_COMPARE_SWAP, /* stores `operand` if the old value is `compare`; buffers as above */
    WEFT_FLUSH,        /* ends when the connection's earlier writes are visible; no buffers */

    /* Connection events. */
    WEFT_REQUEST = 32, /* a peer asks to connect; call weft_accept() or weft_reject() */
    WEFT_CONNECTED,    /* the connection is established */
    WEFT_CLOSED,       /* the final event; `status` is WEFT_OK after an orderly close */
    WEFT_ROOM,         /* posts are possible again after WEFT_E_AGAIN; see `depth_bytes` */

    /* Events of the context. Their other fields are zero. */
    WEFT_SHUT_DOWN, /* weft_shutdown() has finished, so weft_close() will not wait */
};

enum weft_flags {
    /*
     * The operation has no event unless it fails (unsignalled, in verbs). Its buffers are free once
     * a later operation has ended.
     */
    WEFT_SILENT = 1 << 0,
    /*
     * For a send. It ends when the message is in a receive, as every send does in verbs. Without
     * this flag, a send ends when the message has left this process.
     */
    WEFT_DELIVERED = 1 << 1,
    /* The operation starts only when all earlier reads, atomics and flushes have ended. */
    WEFT_FENCE = 1 << 2,
    /*
     * For a send or a write. The buffers are free as soon as the post returns (inline, in verbs).
     */
    WEFT_COPY = 1 << 3,
    /*
     * For a send or a write. The peer's WEFT_RECV event gets `immediate`, and has this flag too. A
     * write with an immediate uses up a receive, but does not fill it.
     */
    WEFT_IMMEDIATE = 1 << 4,
    /*
     * For a flush. It ends when the connection's earlier writes are on the target's storage. That
     * covers all regions that have WEFT_ALLOW_DURABLE and are still open. `remote` must name such a
     * region.
     *
     * The `operand` bytes at `remote` are flushed too, whoever wrote them, up to the region's end.
     * A target of release 0.1.0 ignores `operand`.
     *
     * Once a file has failed to sync, its flushes fail with WEFT_E_STORAGE for as long as the
     * target has a durable region on it.
     */
    WEFT_DURABLE = 1 << 5,
    /*
     * With WEFT_DURABLE. The caller knows that the target's memory is persistent as soon as its
     * RDMA adapter has written it. Without this flag, a durable flush over verbs fails.
     */
    WEFT_TARGET_PERSISTENT = 1 << 6,
    /*
     * For a read, an atomic, a flush, or a write without an immediate. If the target refuses the
     * operation, its event has the error and the connection goes on. The refusals are
     * WEFT_E_NO_REGION, _RANGE, _RIGHTS, _DOMAIN and _NOT_DURABLE. If the region was closed during
     * the operation, some bytes may have moved. Over an RDMA adapter, or with a target of release
     * 0.1.0, a refusal still ends the connection.
     */
    WEFT_MAY_FAIL = 1 << 7,
    /*
     * Only in a WEFT_RECV event: a write used up the receive. Its `length` bytes are in the region.
     */
    WEFT_WRITTEN = 1 << 8,
    /*
     * For a send, or a write with an immediate. The peer's WEFT_RECV event has this flag too, so a
     * program can mark the messages that are worth a wake-up. Weft does nothing else with it. The
     * mark is lost over an RDMA adapter, and to a peer of release 0.1.0.
     */
    WEFT_SOLICITED = 1 << 9,
};

/*
 * Local memory (a scatter-gather entry, in verbs). `region` may be null: memory needs no
 * registration. If a region is named, it must hold the buffer. Once that region is closed, the
 * buffer is not touched, and an operation that needs it fails with WEFT_E_STALE.
 */
typedef struct weft_buffer {
    void *data;
    size_t length;
    weft_region *region;
} weft_buffer;

/* Memory of the peer: an address in its process, and the key of a region that holds the address. */
typedef struct weft_remote {
    uint64_t address;
    uint32_t key;
    uint32_t reserved; /* must be zero */
} weft_remote;

/* An operation to post (a work request, in verbs). */
typedef struct weft_op {
    uint32_t type;              /* enum weft_type */
    uint32_t flags;             /* enum weft_flags; none for a receive */
    uint64_t id;                /* any value; comes back in the event */
    const weft_buffer *buffers; /* gathered or scattered in order; the array is copied */
    uint32_t count;             /* of buffers; 0 makes an empty operation */
    uint32_t immediate;         /* with WEFT_IMMEDIATE */
    weft_remote remote;         /* a flush names any byte; an empty write or read ignores it */
    uint64_t operand;           /* of an atomic; for a durable flush, a length or 0 */
    uint64_t compare;
} weft_op;

/*
 * An event (a work completion or a CM event, in verbs). `data` and `length` depend on its type:
 *
 * - For an operation, they are its first buffer and the bytes that it moved. For a receive that
 *   fails with WEFT_E_TOO_LONG, `length` is that of the message.
 * - For WEFT_REQUEST, they are the peer's private data. It is writable, and aligned as by malloc().
 *   It is valid until weft_accept() or weft_reject() returns.
 * - For WEFT_CONNECTED on the side that dialled, and for WEFT_CLOSED with WEFT_E_REJECTED, they are
 *   the peer's private data too, likewise writable and aligned. It is valid until
 *   weft_conn_close().
 */
typedef struct weft_event {
    uint16_t type;  /* enum weft_type */
    uint16_t flags; /* the operation's; for a receive, WEFT_IMMEDIATE, _WRITTEN and _SOLICITED */
    int32_t status; /* enum weft_status */
    uint64_t id;    /* the operation's */
    weft_conn *conn;
    void *user; /* the connection's `user` option; for WEFT_REQUEST, the listener's */
    void *data;
    size_t length;
    weft_request *request; /* for WEFT_REQUEST */
    uint32_t immediate;
    uint32_t reserved;
} weft_event;

/* ---- Contexts ---- */

/* Where a field is zero, the WEFT_* setting from the environment applies. */
typedef struct weft_options {
    size_t size;
    /* Such as "shm,tcp", in order of preference. If WEFT_TRANSPORT is set, it narrows the list. */
    const char *transports;
    const char *shm_dir;     /* as WEFT_SHM_DIR */
    int64_t peer_timeout_us; /* as WEFT_PEER_TIMEOUT */
    const char *device;      /* as WEFT_DEVICE: the RDMA device, by name */
    const char *key_file;    /* as WEFT_KEY_FILE */
    /*
     * The memory for messages that arrive before their receive; the default is 64 MiB. Each
     * connection may use 16 KiB on top of this, and 256 KiB at most. Further messages wait at their
     * senders. A peer of release 0.1.0 gets 256 KiB for each connection, outside this budget.
     */
    size_t waiting_bytes;
} weft_options;

/*
 * Opens a context. It owns every other object, and has one background thread. Contexts share
 * nothing, so one for each thread scales best. If `queue` is not null, it gets a first queue with
 * default options.
 * Errors: WEFT_E_SETTING, WEFT_E_KEY_FILE, WEFT_E_NO_TRANSPORT, WEFT_E_UNSUPPORTED.
 */
WEFT_API int weft_open(const weft_options *options, weft_context **context, weft_queue **queue);

/*
 * Closes the context, and everything in it. First it disconnects every connection as
 * weft_disconnect() does, and waits until each has closed or timed out. No handler runs meanwhile.
 * Posted buffers and regions must stay valid until the call returns. Threads in weft_wait() get
 * WEFT_E_STALE.
 *
 * The process may exit afterwards: sends that succeeded are still delivered. To ensure that, the
 * call waits while any are still in this host's kernel. It waits for as long as the peer's host
 * lives, even if the peer's process is stopped.
 * Errors: WEFT_E_STATE in a handler or under weft_lock().
 */
WEFT_API int weft_close(weft_context *context);

/*
 * Starts to close the queue's context, without blocking. A handler may call it. It closes the
 * listeners, rejects the unanswered requests, and disconnects every connection. From then on
 * weft_listen(), weft_connect(), weft_dial() and weft_accept() give WEFT_E_STATE. A request that
 * the program has already taken stays valid until weft_reject() or weft_close().
 *
 * Events keep coming. When every connection has had its final event, and nothing is left to wait
 * for, WEFT_SHUT_DOWN comes on `queue`. weft_close() then returns at once; it may also be called
 * sooner. The call can be repeated, and each queue that it names gets the event once.
 */
WEFT_API int weft_shutdown(weft_queue *queue);

/*
 * Takes the context's lock, which is recursive. Handlers hold the same lock while they run, so it
 * can guard data that a handler shares with other threads. It costs nothing while only one thread
 * calls Weft. Hold it briefly: meanwhile, work is done only inside weft_poll().
 */
WEFT_API int weft_lock(weft_context *context);

/*
 * Releases the context's lock.
 * Errors: WEFT_E_STATE without a matching weft_lock().
 */
WEFT_API int weft_unlock(weft_context *context);

/*
 * Writes a new random key to a file that only its owner can read. Contexts that are opened with
 * copies of the file admit only each other, and encrypt what they send over a network.
 * Errors: WEFT_E_KEY_FILE if the file exists or cannot be written.
 */
WEFT_API int weft_keygen(const char *path);

enum weft_fact_kind {
    WEFT_FACT_TRANSPORT = 1, /* `value` is "works", "not allowed" or "unavailable" */
    WEFT_FACT_FEATURE,       /* something that a transport uses if it can; the same values */
    WEFT_FACT_SETTING,       /* `value` is the setting in force */
    WEFT_FACT_LIMIT,
};

typedef struct weft_fact {
    size_t size;
    uint32_t kind; /* enum weft_fact_kind */
    const char *name;
    const char *value;
    const char *text; /* a description; or why it does not work, and what to do */
} weft_fact;

/*
 * Reports what works on this host, and the context's settings and limits. It calls `report` for
 * each fact, one kind after another. A fact is valid only during its call.
 */
WEFT_API int weft_describe(weft_context *context, void (*report)(const weft_fact *fact, void *user),
                           void *user);

enum weft_stat_kind {
    WEFT_STAT_CONTEXT = 1, /* its counts cover every connection that the context has had */
    WEFT_STAT_LISTENER,    /* has only `local` */
    WEFT_STAT_LINK,        /* the path to one peer, shared by the connections to it */
};

typedef struct weft_stat {
    size_t size;
    uint32_t kind;    /* enum weft_stat_kind */
    uint32_t context; /* the context's number in its process, from 1 */
    char transport[16];
    char local[WEFT_ADDRESS_SIZE];
    char peer[WEFT_ADDRESS_SIZE];
    char failure[WEFT_TEXT_SIZE]; /* a context's latest error, or why a link has ended */
    uint64_t connections;         /* connections that are neither new nor closed */
    uint64_t unfinished;          /* operations other than receives */
    /* These five are sums of the fields of weft_conn_info. */
    uint64_t waiting;
    uint64_t operations;
    uint64_t bytes;
    uint64_t received;
    uint64_t received_bytes;
    uint64_t served; /* for a context: peers' accesses that it has carried out */
    uint64_t errors; /* connections that ended badly; for a context, refused peers too */
    /*
     * Bytes of this side's regions that the link's peer has read and written. For a context, they
     * cover all peers. An atomic writes 8. Direct access is included, as the peer reports it.
     * Access through an RDMA adapter is not, and a process of release 0.1.0 shows 0.
     */
    uint64_t peer_read_bytes;
    uint64_t peer_written_bytes;
} weft_stat;

/*
 * Reads the statistics of a running process. The process must have the same user, network namespace
 * and pid namespace as the caller; root may read any user's. It calls `report` for each context,
 * followed by that context's listeners and links. It returns the number of contexts, which may be
 * 0. A row is valid only during its call. A link is identified by its context and its two
 * addresses.
 * Errors: WEFT_E_INVALID if there is no such process; WEFT_E_DENIED; WEFT_E_AGAIN if the rows broke
 * off; WEFT_E_TIMEOUT if the process is stopped, or keeps a context locked.
 */
WEFT_API int weft_inspect(int pid, void (*report)(const weft_stat *row, void *user), void *user);

/* ---- Queues ---- */

typedef struct weft_queue_options {
    size_t size;
    /*
     * If not null, this function gets the queue's events, in place of weft_poll() and weft_wait().
     * The handlers of a context run one at a time, in event order across all its queues. They run
     * on the background thread, inside weft_poll() and weft_wait(), or at the end of any other
     * call. The background thread has at least 512 KiB of stack.
     *
     * A handler holds the context's lock, and must not block. It may make any call except
     * weft_wait() and weft_close(). If a handler takes a lock of your own, never call Weft while
     * holding that lock.
     */
    void (*handler)(const weft_event *event, void *user);
    void *user;             /* passed to the handler */
    uint64_t interruptible; /* if not 0, a caught signal ends a sleeping weft_wait() */
    /*
     * For threads that share a queue, and need to know when to free a connection's `user`. If not
     * null, this function is called with the `user` of each event that names a connection, as the
     * event is handed out. It is never called after weft_conn_close(). Count a reference here, and
     * drop it once the event is dealt with. The thread that closes the connection drops the
     * connection's own reference. Whoever drops the last one frees `user`.
     *
     * The function holds the context's lock, and must not block. The only call that it may make on
     * that context is weft_queue_interrupt(); the others give WEFT_E_STATE.
     */
    void (*retain)(void *user);
} weft_queue_options;

/* Opens a queue of events (a completion queue, in verbs). It never overflows. */
WEFT_API int weft_queue_open(weft_context *context, const weft_queue_options *options,
                             weft_queue **queue);

/*
 * Closes the queue. Threads that wait on it get WEFT_E_STALE.
 * Errors: WEFT_E_BUSY while a connection or listener uses it.
 */
WEFT_API int weft_queue_close(weft_queue *queue);

/*
 * Takes up to `max` events without blocking, and returns their number. First it does the context's
 * pending work on this thread. With `max` 0 it only does the work, and `events` may be null.
 */
WEFT_API int weft_poll(weft_queue *queue, weft_event *events, int max);

/*
 * Takes events as weft_poll() does, but sleeps until there is one. It returns 0 at the timeout. It
 * first spins for up to 50 us, if spinning has lately paid off. With `max` 0, or on a queue with a
 * handler, only the timeout or an error ends it.
 * Errors: WEFT_E_INTERRUPTED, WEFT_E_SIGNAL; WEFT_E_STATE in a handler or under weft_lock().
 */
WEFT_API int weft_wait(weft_queue *queue, weft_event *events, int max, int64_t timeout_us);

/*
 * Makes one weft_wait() on the queue return WEFT_E_INTERRUPTED. That is the first wait that finds
 * no event, whether it is running now or starts later. Interruptions do not add up.
 */
WEFT_API int weft_queue_interrupt(weft_queue *queue);

/*
 * Returns a descriptor for an event loop (a completion channel, in verbs). The queue owns it: poll
 * it, but do not read or close it. The cycle is: call weft_queue_arm(), wait until the descriptor
 * is readable, call weft_poll(), and arm again. That also works edge-triggered, even if events are
 * left in the queue. Now and then the descriptor is readable, and weft_poll() finds no event.
 */
WEFT_API int weft_queue_fd(weft_queue *queue);

/*
 * Prepares for the thread to block outside Weft. It arms the queue's descriptor, if there is one,
 * as ibv_req_notify_cq() would. It also hands the context's work to the background thread at once.
 * Otherwise that thread may resume the work only 1 to 2 ms after the last poll. So call it on a
 * queue with a handler too.
 */
WEFT_API int weft_queue_arm(weft_queue *queue);

/* ---- Listeners ---- */

typedef struct weft_listen_options {
    size_t size;
    void *user; /* comes back in each WEFT_REQUEST event */
    /* A request that is unanswered for this long fails with WEFT_E_TIMEOUT. The default is 60 s. */
    int64_t answer_timeout_us;
    /*
     * If not 0, other listeners of the same user may have the same address and port (SO_REUSEPORT).
     * They may be in any context or process. Each must set this field, or it gets WEFT_E_IN_USE.
     * Port 0 still picks a port that nobody has.
     *
     * The kernel spreads the dialling contexts over the listeners. All connections of one dialling
     * context go to the same listener. A shared port does not use an RDMA adapter. If verbs is the
     * only transport, the port cannot be shared, and a second listener gets WEFT_E_IN_USE.
     */
    uint64_t shared;
} weft_listen_options;

typedef struct weft_listener_info {
    size_t size;
    char address[WEFT_ADDRESS_SIZE]; /* numeric, with the port in use */
    uint32_t port;
} weft_listener_info;

/*
 * Listens at "host:port" or "[v6]:port". ":port" means every interface, and port 0 picks a free
 * one. Requests arrive on `queue`. The call blocks while it resolves a host name.
 * Errors: WEFT_E_ADDRESS, WEFT_E_RESOLVE, WEFT_E_IN_USE.
 */
WEFT_API int weft_listen(weft_queue *queue, const char *address, const weft_listen_options *options,
                         weft_listener **listener);

/* Gives the address that the listener is bound to. */
WEFT_API int weft_listener_query(weft_listener *listener, weft_listener_info *info);

/*
 * Closes the listener. Its connections live on, and requests that the program has taken from the
 * queue can still be answered. Other requests are rejected; on a shared port, they go to the
 * listeners that remain. The port is free at once, unless a weft_accept() still waits for its peer
 * to dial again.
 */
WEFT_API int weft_listener_close(weft_listener *listener);

/* ---- Connections ---- */

typedef struct weft_conn_options {
    size_t size;
    void *user;             /* comes back in each event */
    weft_queue *send_queue; /* for events of all but receives; default: the connection's queue */
    weft_queue *recv_queue; /* for events of receives; the same default */
    weft_pool *pool;        /* receives come from this pool, and cannot be posted here */
    uint32_t depth;         /* the most unfinished operations, receives apart; default 1024 */
    uint32_t domain;        /* the peer can access regions of this domain and of domain 0 */
    /*
     * A disconnect aborts after this long without progress. The default is 1 s. Progress means that
     * bytes move, a sync is running, or the peer takes messages from this connection or its pool.
     *
     * It also limits the messages that a closed peer leaves behind. They wait through any pause of
     * this program. They are dropped only if, for this long, the program keeps finding the
     * connection's queues empty and posts no receive.
     */
    int64_t close_timeout_us;
    /*
     * If not 0, this limits the bytes of unfinished operations. Once operations have to wait and
     * the limit is reached, posts give WEFT_E_AGAIN until half the bytes are done. A single
     * operation may be of any length. Every WEFT_E_AGAIN is then followed by WEFT_ROOM on the send
     * queue, or by WEFT_CLOSED. That includes one that `depth` causes.
     */
    size_t depth_bytes;
    /*
     * A mask of WEFT_ALLOW_READ, _WRITE and _ATOMIC: rights that the peer lacks on this connection,
     * whatever a region allows. Such an access fails with WEFT_E_RIGHTS. If any right is withheld,
     * the peer gets no direct access through the connection, and no RDMA adapter carries it.
     */
    uint64_t withheld_rights;
} weft_conn_options;

typedef struct weft_connect_options {
    size_t size;
    const void *data; /* private data for the listener; it is copied */
    size_t length;
    int64_t timeout_us; /* default 10 s */
    int64_t retry_us;   /* while nothing listens, keep dialling this long, within the timeout */
    /*
     * If not 0, the connect only asks whether a listener is there. The listener's program sees no
     * request. The only event is WEFT_CLOSED, which has WEFT_OK if there is a listener.
     */
    uint64_t probe;
    const char *transports; /* narrows the context's list for this connection, and reorders it */
} weft_connect_options;

enum weft_state {
    WEFT_STATE_NEW,
    WEFT_STATE_CONNECTING,
    WEFT_STATE_CONNECTED,
    WEFT_STATE_CLOSING,
    WEFT_STATE_CLOSED,
};

/* Texts that are not known yet are empty. */
typedef struct weft_conn_info {
    size_t size;
    int32_t state;  /* enum weft_state */
    int32_t status; /* the status of the final event */
    char transport[16];
    char why[WEFT_TEXT_SIZE];    /* why this transport was chosen over preferred ones */
    char reason[WEFT_TEXT_SIZE]; /* why the connection closed */
    char local[WEFT_ADDRESS_SIZE];
    char peer[WEFT_ADDRESS_SIZE];
    uint64_t operations;     /* operations that succeeded, receives apart */
    uint64_t bytes;          /* bytes that those operations moved */
    uint64_t direct;         /* those operations that accessed the peer's memory directly */
    uint64_t received;       /* receives that succeeded */
    uint64_t received_bytes; /* bytes of those receives */
    uint64_t waiting;        /* the peer's operations that wait here for a receive */
} weft_conn_info;

/*
 * Opens a connection (a queue pair, in verbs) that is not connected yet. Its events go to `queue`.
 * Operations can be posted at once, and start when the connection is established.
 */
WEFT_API int weft_conn_open(weft_queue *queue, const weft_conn_options *options, weft_conn **conn);

/*
 * Starts to connect, without blocking. The outcome is WEFT_CONNECTED, or WEFT_CLOSED with an error.
 * That error is WEFT_E_RESOLVE, _REFUSED, _REJECTED, _UNREACHABLE, _TIMEOUT, _NO_TRANSPORT,
 * _DENIED, _PROTOCOL, _LIMIT or _PEER_DIED.
 * Errors: WEFT_E_ADDRESS, WEFT_E_SETTING, WEFT_E_NO_TRANSPORT; WEFT_E_STATE unless the connection
 * is new.
 */
WEFT_API int weft_connect(weft_conn *conn, const char *address,
                          const weft_connect_options *options);

/*
 * Opens a connection and starts to connect it: weft_conn_open() and weft_connect() with defaults.
 */
WEFT_API int weft_dial(weft_queue *queue, const char *address, weft_conn **conn);

/*
 * Accepts a request on `conn`, a new connection of the same context. `data` is private data for the
 * peer. The request's handle is closed. WEFT_CONNECTED is queued before the peer hears of the
 * accept. If the peer has given up meanwhile, WEFT_CLOSED follows.
 *
 * A request may come over an RDMA adapter that cannot carry this connection. The peer then dials
 * again over another transport, and WEFT_CONNECTED comes only after that.
 * Errors: WEFT_E_STATE unless the connection is new; WEFT_E_UNSUPPORTED if verbs is the only
 * transport, and the connection has `withheld_rights`, or a pool with `place` or `lend_total`.
 */
WEFT_API int weft_accept(weft_request *request, weft_conn *conn, const void *data, size_t length);

/*
 * Rejects a request, and closes its handle. The peer gets WEFT_CLOSED with WEFT_E_REJECTED, and
 * `data` as private data.
 */
WEFT_API int weft_reject(weft_request *request, const void *data, size_t length);

/* Gives a request's `transport`, `why`, `local` and `peer`. */
WEFT_API int weft_request_query(weft_request *request, weft_conn_info *info);

/* Gives the connection's state, transport, addresses and counters. */
WEFT_API int weft_conn_query(weft_conn *conn, weft_conn_info *info);

/*
 * Starts an orderly close, which waits for everything posted on either side. Each side then gets
 * WEFT_CLOSED. Its status is WEFT_E_ABORTED if that side's work stalled past the close timeout, or
 * was left undone. Even then, sends that succeeded reach a peer that goes on taking messages.
 * Messages from the peer that find no receive here are dropped, and this side still gets WEFT_OK.
 *
 * Unused receives end with WEFT_E_CANCELLED, before WEFT_CLOSED. But if the peer closes or dies
 * first, and no operation has failed, WEFT_CLOSED does not end them. They stay posted, and posting
 * more succeeds. Call weft_disconnect() after WEFT_CLOSED to get their events.
 *
 * On a connection that is not established, and has nothing but receives posted, WEFT_CLOSED comes
 * at once with WEFT_E_CANCELLED. Repeating the call is never an error.
 */
WEFT_API int weft_disconnect(weft_conn *conn);

/*
 * Frees the connection, in any state. From now on its buffers are not touched. No event names it
 * any more, not even one that was already queued; a pool gets the buffers of such events back.
 * Nothing that the peer posts afterwards reaches this process's memory.
 *
 * What has left this process still reaches the peer, provided that weft_close() is called before
 * exiting. If that was not everything, the peer's WEFT_CLOSED has WEFT_E_ABORTED.
 */
WEFT_API int weft_conn_close(weft_conn *conn);

/* ---- Posting ---- */

/*
 * Posts operations in order, and returns how many were posted. If that is fewer than `count`, post
 * the rest to get the error. It returns 0 only if `count` is 0. It never blocks, and what is posted
 * completes without a further call. Buffers belong to Weft until their operation ends.
 *
 * Order. Operations start and end in posting order; receives have an order of their own. Without
 * WEFT_FENCE, an operation may overtake an earlier read, atomic or flush. A message that finds no
 * receive waits, and holds up everything posted after it.
 *
 * Spinning on memory. The last aligned word (up to 8 bytes) of a write or a message lands last and
 * whole, so a program can spin on it. For a message, that needs a receive whose queue has no
 * descriptor.
 *
 * A full send queue gives WEFT_E_AGAIN. To have an event to wait for then, post at least one in
 * each `depth` operations without WEFT_SILENT, or set `depth_bytes`.
 *
 * Failure. An operation that fails ends the connection on both sides, with its status, unless it
 * has WEFT_MAY_FAIL. All other operations then end with WEFT_E_CANCELLED. The statuses are
 * WEFT_E_TOO_LONG, _NO_REGION, _RANGE, _RIGHTS, _DOMAIN, _NOT_DURABLE, _STORAGE, _ACCESS and
 * _STALE. A send's own event has WEFT_E_TOO_LONG only with WEFT_DELIVERED. If the connection
 * breaks, the oldest operation gets the status of the final event.
 *
 * Errors: WEFT_E_AGAIN, WEFT_E_CLOSED, WEFT_E_ALIGNMENT; WEFT_E_RANGE for a buffer outside the
 * region that it names; WEFT_E_STATE for a receive on a connection with a pool.
 */
WEFT_API int weft_post(weft_conn *conn, const weft_op *ops, int count);

/* Posts a send of one buffer, as weft_post() would. Returns 0 on success. */
WEFT_API int weft_send(weft_conn *conn, const void *data, size_t length, uint64_t id,
                       uint32_t flags);

/* Posts a receive into one buffer, as weft_post() would. Returns 0 on success. */
WEFT_API int weft_recv(weft_conn *conn, void *data, size_t length, uint64_t id);

/* Posts a write of one buffer to `to`, as weft_post() would. Returns 0 on success. */
WEFT_API int weft_write(weft_conn *conn, const void *data, size_t length, weft_remote to,
                        uint64_t id, uint32_t flags);

/* Posts a read from `from` into one buffer, as weft_post() would. Returns 0 on success. */
WEFT_API int weft_read(weft_conn *conn, void *data, size_t length, weft_remote from, uint64_t id,
                       uint32_t flags);

/*
 * Cancels the oldest receive with this id that no message has taken. The receive ends at once with
 * WEFT_E_CANCELLED. The connection goes on, and the next message goes to the next receive.
 *
 * The peer may have sent a message for the receive already. Such messages wait outside
 * `waiting_bytes`. For all connections of the context together, they may take 64 MiB, or
 * `waiting_bytes` if that is more. A connection that would exceed this ends with WEFT_E_LIMIT.
 * Errors: WEFT_E_TOO_LATE if there is no such receive, so its event has come or will come;
 * WEFT_E_STATE on a connection with a pool; WEFT_E_UNSUPPORTED over an RDMA adapter.
 */
WEFT_API int weft_cancel(weft_conn *conn, uint64_t id);

/* ---- Receive pools ---- */

/* A message that has begun to arrive, as a pool's place function sees it. */
typedef struct weft_placement {
    size_t size;
    weft_conn *conn;
    void *user;         /* the connection's `user` option */
    size_t length;      /* of the whole message */
    const void *head;   /* a copy of its first bytes, aligned as by malloc() */
    size_t head_length; /* `length`, up to WEFT_HEAD_SIZE; 0 with WEFT_WRITTEN */
    uint32_t flags;     /* the flags that its event will have */
    uint32_t immediate;

    /* The function's answer. */
    weft_buffer *buffers; /* room for WEFT_PLACED_BUFFERS, for the function to fill in */
    uint64_t id;          /* comes back in the WEFT_RECV event */
} weft_placement;

typedef struct weft_pool_options {
    size_t size;
    /*
     * If not 0, the pool lends: it has buffers of its own, of this size. The `data` of each
     * WEFT_RECV event is such a buffer, even if the receive failed. Give it back with
     * weft_pool_release(). Buffers are 64-byte aligned, and a zero byte follows each message.
     */
    size_t lend_size;
    size_t lend_count; /* the number of buffers, default 1024; while all are lent, messages wait */
    /*
     * If not null, the pool places: this function chooses the buffers for each message as it
     * arrives. It returns the number of buffers that it has named. They take the whole message,
     * head included, as those of a posted receive would. A buffer with null `data` discards its
     * share of the bytes.
     *
     * If the head holds the whole of a send, the function may copy what it needs and return
     * WEFT_CONSUMED. The message is then delivered, and has no event. That is the fastest answer.
     *
     * The function returns WEFT_E_AGAIN to let the message wait. weft_pool_post() with a `count` of
     * 0 then asks it again, and it may be asked sooner. Any other error ends the connection with
     * that status, and so does a buffer that a post would refuse.
     *
     * The function runs on any thread that does the context's work, including the background
     * thread. It holds the context's lock, and must not block. The only call that it may make on
     * that context is weft_queue_interrupt(); the others give WEFT_E_STATE. A connection with such
     * a pool never uses an RDMA adapter.
     */
    int (*place)(weft_placement *placement, void *user);
    void *user; /* passed to `place` */
    /*
     * If not 0, the pool lends each message a buffer of that message's length. `lend_size` is then
     * the largest message, and `lend_count` must be 0. At most `lend_total` bytes are lent or being
     * filled at once. A buffer counts as its message and up to 512 bytes more. Memory is allocated
     * as messages come, and given back after a burst.
     *
     * A message that finds no room waits its turn. Other messages may overtake it, up to an eighth
     * of the total. A message longer than `lend_size` fails with WEFT_E_TOO_LONG, and gets an empty
     * buffer. A connection with such a pool never uses an RDMA adapter.
     */
    size_t lend_total;
    /*
     * The part of `lend_total` that one connection can hold; its further messages wait. It must
     * have room for a largest message. The default is an eighth of the total, or one largest
     * message if that is more. With the default, the total must have room for six largest messages,
     * so that four stopped peers cannot starve a fifth.
     */
    size_t lend_share;
    /*
     * For a pool that places. If not 0, a message need not be placed as it arrives. While the
     * program waits for the connection's receive queue, the message may stay in the transport until
     * the program next polls or waits. Over shm, that saves waking the background thread.
     */
    uint64_t place_late;
} weft_pool_options;

/*
 * Opens a pool of receives that many connections share (an SRQ, in verbs). By default, the program
 * posts the receives. A receive ends on the queue of the connection that used it, and is never
 * cancelled.
 * Errors: WEFT_E_INVALID if the options contradict each other.
 */
WEFT_API int weft_pool_open(weft_context *context, const weft_pool_options *options,
                            weft_pool **pool);

/*
 * Posts receives to a pool, and returns as weft_post() does. A pool that places takes no receives.
 * There, a `count` of 0 asks the place function again about each connection's oldest waiting
 * message.
 * Errors: WEFT_E_RANGE; WEFT_E_STATE if the pool lends, or for a receive if it places.
 */
WEFT_API int weft_pool_post(weft_pool *pool, const weft_op *ops, int count);

/*
 * Gives a lent buffer back. Buffers may come back in any order, even after their connection is
 * closed.
 * Errors: WEFT_E_INVALID if `data` is not a buffer that is lent now.
 */
WEFT_API int weft_pool_release(weft_pool *pool, void *data);

/*
 * Frees the pool, and the buffers that it has lent. Posted receives are dropped without an event.
 * Errors: WEFT_E_BUSY while a connection uses the pool.
 */
WEFT_API int weft_pool_close(weft_pool *pool);

/* ---- Regions ---- */

enum weft_rights {
    WEFT_ALLOW_READ = 1 << 0,
    WEFT_ALLOW_WRITE = 1 << 1,   /* write and atomic write */
    WEFT_ALLOW_ATOMIC = 1 << 2,  /* fetch-add and compare-swap */
    WEFT_ALLOW_DURABLE = 1 << 3, /* durable flush */
    /*
     * With WEFT_ALLOW_DURABLE: accept memory that Weft sees no storage behind. A durable flush then
     * only makes the writes visible.
     */
    WEFT_ASSUME_DURABLE = 1 << 4,
};

typedef struct weft_region_options {
    size_t size;
    uint32_t domain; /* if not 0, only connections of this domain can access the region */
    uint32_t reserved;
    /*
     * For weft_region_register(). If not 0, this is a descriptor of a memfd, and the memory is a
     * MAP_SHARED mapping of it, at any offset. Peers of the same user on this host then get direct
     * access, as with weft_region_allocate(). They are handed the whole file. A file with huge
     * pages (MFD_HUGETLB) gives no direct access.
     *
     * Create the file with MFD_ALLOW_SEALING, since Weft adds F_SEAL_SHRINK for good. Weft keeps a
     * descriptor of its own; if none can be spared, there is no direct access. Weft never frees or
     * unmaps the memory.
     */
    int64_t memfd;
    /*
     * For weft_region_register(). Peers name each byte by its address plus this value, modulo 2^64
     * (an iova, in verbs). So the negated address of the first byte makes them count from 0. If the
     * value is no multiple of 8, atomics fail with WEFT_E_ALIGNMENT. While a context has such a
     * region, its new connections do not use an RDMA adapter.
     */
    uint64_t address_offset;
} weft_region_options;

typedef struct weft_region_info {
    size_t size;
    void *data;
    size_t length;
    weft_remote remote; /* the first byte, as a peer names it on any transport */
    uint32_t rights;
    uint32_t domain;
} weft_region_info;

/*
 * Registers the caller's memory as a region, which peers can access as `rights` allow. `rights` is
 * a mask of enum weft_rights. Regions may overlap, and need no alignment. The memory must stay
 * mapped until the region is closed.
 * Errors: WEFT_E_INVALID if the memory is not mapped for the access that `rights` allow, or if
 * `memfd` does not hold it or cannot be sealed; WEFT_E_NOT_DURABLE for WEFT_ALLOW_DURABLE on
 * anything but persistent memory or a shared mapping of a file on storage.
 */
WEFT_API int weft_region_register(weft_context *context, void *data, size_t length, uint32_t rights,
                                  const weft_region_options *options, weft_region **region);

/*
 * Makes a region of new, zeroed, page-aligned memory. This is the fastest kind, because it gives
 * direct access: peers of the same user on this host map the region, and copy by themselves. That
 * takes one descriptor. Once three quarters of the process's descriptors are in use, a new region
 * takes none, and is only as fast as a registered one.
 * Errors: WEFT_E_NOT_DURABLE for WEFT_ALLOW_DURABLE.
 */
WEFT_API int weft_region_allocate(weft_context *context, size_t length, uint32_t rights,
                                  const weft_region_options *options, weft_region **region);

/*
 * Makes the region available in another context of this process. The share has the same memory,
 * rights, domain, address and key, and the same direct access. So one weft_remote is valid
 * whichever context a peer reaches. The share is a region of `context`. The two are closed
 * separately, in any order.
 *
 * An RDMA adapter chooses its own keys, so it cannot serve a share. While a context has a share,
 * its new connections do not use the adapter.
 * Errors: WEFT_E_STATE if the context has this region already; WEFT_E_UNSUPPORTED if verbs is its
 * only transport; WEFT_E_LIMIT if another of its regions has the same key. That is a chance of one
 * in 2^32 for each, so make the region again.
 */
WEFT_API int weft_region_share(weft_region *region, weft_context *context, weft_region **shared);

/* Gives the region's memory, and the address and key by which peers name it. */
WEFT_API int weft_region_query(weft_region *region, weft_region_info *info);

/*
 * Closes the region. Once this returns, no peer touches the memory through it. Accesses in progress
 * fail with WEFT_E_NO_REGION. Allocated memory is freed with the last of its shares.
 *
 * There is one exception: memory with direct access that outlives the region. That is memory in the
 * program's `memfd`, or allocated memory that still has a share. Nothing that a peer posts after
 * this call reaches it. But a direct write or atomic that has begun may still finish, whenever that
 * peer next runs. Before reusing such memory, hear from the peers that they are done with it.
 */
WEFT_API int weft_region_close(weft_region *region);

#ifdef __cplusplus
}
#endif

#endif
