/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Weft: connections, messages, remote memory and completion queues between Linux processes.
 *
 * Errors. A call that can fail returns a negative weft_status, and otherwise 0 or a count.
 * weft_last_error() then gives the cause and the remedy. Besides the errors listed with it, any
 * call can return WEFT_E_NULL, WEFT_E_STALE, WEFT_E_INVALID, WEFT_E_NO_MEMORY, WEFT_E_NO_FILES or
 * WEFT_E_SYSTEM. A call that fails changes nothing.
 *
 * Handles look like pointers but are checked tokens: one that was closed, is of the wrong kind or
 * was inherited through fork() gives WEFT_E_STALE.
 *
 * Options. Each options and info struct begins with its own size, so that it can grow. A zero
 * field means the default, and a null options pointer means all defaults. Strings are copied.
 * weft_buffer, weft_remote, weft_op and weft_event travel in arrays, and keep their size for ever.
 * A later release may add statuses and kinds, so skip unknown ones; but it gives a new type of
 * event only on request.
 *
 * Threads. Every call is thread-safe; none is async-signal-safe, or may be cancelled.
 *
 * Times are in microseconds, and any timeout may be WEFT_FOREVER. docs/transports.md lists where
 * an RDMA adapter differs.
 */
#ifndef WEFT_H
#define WEFT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

#define WEFT_VERSION "0.1.0"

#define WEFT_FOREVER (-1)          /* a timeout that never expires */
#define WEFT_MAX_PRIVATE_DATA 2048 /* bytes on connect, accept and reject */
#define WEFT_MAX_BUFFERS 256       /* buffers in one operation */
#define WEFT_PLACED_BUFFERS 16     /* buffers that a pool's place function can name */
#define WEFT_HEAD_SIZE 256         /* bytes of a message that a pool's place function sees */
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

/* The fixed text of a status. Never null. */
WEFT_API const char *weft_strerror(int status);

/* Why this thread's latest failed call failed. Valid until the thread's next call. Never null. */
WEFT_API const char *weft_last_error(void);

/* The version of the library in use; WEFT_VERSION is that of the header. */
WEFT_API const char *weft_version(void);

/* ---- Operations and events ---- */

enum weft_type {
    /* Operations. Each ends exactly once, in an event of the same type. */
    WEFT_SEND = 1,     /* a message, for the peer's oldest receive */
    WEFT_RECV,         /* room for one message */
    WEFT_WRITE,        /* buffers to remote memory */
    WEFT_READ,         /* remote memory to buffers */
    WEFT_ATOMIC_WRITE, /* stores `operand` in 8 aligned bytes, all at once; takes no buffers */
    WEFT_FETCH_ADD,    /* adds `operand`; the old value goes to the buffers, 8 bytes in all */
    WEFT_COMPARE_SWAP, /* stores `operand` if the old value equals `compare`; old value likewise */
    WEFT_FLUSH,        /* ends once all earlier writes of the connection are visible; no buffers */

    /* Connection events. */
    WEFT_REQUEST = 32, /* a peer asks to connect: answer with weft_accept() or weft_reject() */
    WEFT_CONNECTED,    /* the connection is established */
    WEFT_CLOSED,       /* its one final event; `status` is WEFT_OK after an orderly close */
    WEFT_ROOM,         /* with `depth_bytes`, after WEFT_E_AGAIN: it can take posts again */

    /* Events of the context. Their other fields are zero. */
    WEFT_SHUT_DOWN, /* asked for by weft_shutdown(): weft_close() will not wait */
};

enum weft_flags {
    /* No event unless the operation fails. Its buffers are free once a later one has ended. */
    WEFT_SILENT = 1 << 0,
    /* Send: ends when the message is in a receive, not when it has left this process. */
    WEFT_DELIVERED = 1 << 1,
    /* Starts only when all earlier reads, atomics and flushes have ended. */
    WEFT_FENCE = 1 << 2,
    /* Send, write: the buffers are free again as soon as the post returns. */
    WEFT_COPY = 1 << 3,
    /*
     * Send, write: carries `immediate` to the peer's WEFT_RECV event, which has this flag too. A
     * write then uses up a receive without filling it.
     */
    WEFT_IMMEDIATE = 1 << 4,
    /*
     * Flush: ends once all earlier writes of the connection to regions that have
     * WEFT_ALLOW_DURABLE, and are still open, are on the target's storage. `remote` must name such
     * a region. The `operand` bytes at `remote`, as far as that region reaches, are then on storage
     * too, whoever wrote them; a target of release 0.1.0 ignores them. Once a file has failed to
     * sync, its flushes fail with WEFT_E_STORAGE while the target has a durable region on it.
     */
    WEFT_DURABLE = 1 << 5,
    /*
     * With WEFT_DURABLE: the caller knows that the target's memory is persistent as soon as its
     * RDMA adapter has written it. Without this, a durable flush over verbs fails.
     */
    WEFT_TARGET_PERSISTENT = 1 << 6,
    /*
     * Write without an immediate, read, atomic, flush: if the target refuses it, with
     * WEFT_E_NO_REGION, _RANGE, _RIGHTS, _DOMAIN or _NOT_DURABLE, its event has that status and the
     * connection goes on. Part of its bytes may have moved, if the region was closed meanwhile. An
     * RDMA adapter, and a target of release 0.1.0, still end the connection.
     */
    WEFT_MAY_FAIL = 1 << 7,
    /* In a WEFT_RECV event: a write of `length` bytes used up the receive; its data is in place. */
    WEFT_WRITTEN = 1 << 8,
};

/*
 * Local memory. Naming a region is optional. If one is named, it must hold the buffer, and once it
 * is closed the buffer is not touched: an operation that needs it fails with WEFT_E_STALE.
 */
typedef struct weft_buffer {
    void *data;
    size_t length;
    weft_region *region;
} weft_buffer;

/* Memory of the peer: an address in its process, and the key of a region that holds it. */
typedef struct weft_remote {
    uint64_t address;
    uint32_t key;
    uint32_t reserved; /* zero */
} weft_remote;

typedef struct weft_op {
    uint32_t type;              /* enum weft_type */
    uint32_t flags;             /* enum weft_flags; none for a receive */
    uint64_t id;                /* the caller's; comes back in the event */
    const weft_buffer *buffers; /* gathered or scattered in order; the array is copied */
    uint32_t count;             /* of buffers; 0 makes an empty operation */
    uint32_t immediate;         /* with WEFT_IMMEDIATE */
    weft_remote remote;         /* a flush names any byte; an empty write or read is not checked */
    uint64_t operand;           /* of an atomic; for a durable flush, a length or 0 */
    uint64_t compare;
} weft_op;

/*
 * `data` and `length` are:
 * - for an operation, its first buffer and the bytes it moved (for WEFT_E_TOO_LONG on a receive,
 *   the length of the message);
 * - for WEFT_REQUEST, the peer's private data: writable, aligned as by malloc(), and valid until
 *   the call that answers the request returns;
 * - for WEFT_CONNECTED on the side that dialled, and WEFT_CLOSED with WEFT_E_REJECTED, the peer's
 *   private data likewise, valid until weft_conn_close().
 */
typedef struct weft_event {
    uint16_t type;  /* enum weft_type */
    uint16_t flags; /* the operation's; for a receive, WEFT_IMMEDIATE and WEFT_WRITTEN */
    int32_t status; /* enum weft_status */
    uint64_t id;    /* the operation's */
    weft_conn *conn;
    void *user; /* from the options of the connection or, for WEFT_REQUEST, the listener */
    void *data;
    size_t length;
    weft_request *request; /* for WEFT_REQUEST */
    uint32_t immediate;
    uint32_t reserved;
} weft_event;

/* ---- Contexts ---- */

/* The environment's WEFT_* settings apply where a field is zero. */
typedef struct weft_options {
    size_t size;
    /* Such as "shm,tcp", in order of preference. If WEFT_TRANSPORT is set, it narrows the list. */
    const char *transports;
    const char *shm_dir;     /* as WEFT_SHM_DIR */
    int64_t peer_timeout_us; /* as WEFT_PEER_TIMEOUT */
    const char *device;      /* as WEFT_DEVICE: the RDMA device, by name */
    const char *key_file;    /* as WEFT_KEY_FILE */
    /*
     * Memory for peers' messages that wait for a receive; default 64 MiB. Each connection can have
     * 16 KiB on top of this, and 256 KiB at most. Further messages wait at their senders. A peer
     * that speaks as release 0.1.0 has 256 KiB for each connection, outside this budget.
     */
    size_t waiting_bytes;
} weft_options;

/*
 * Opens a context, which owns every other object and one background thread. Contexts share
 * nothing, so one for each thread scales best. If `queue` is not null, it receives a first queue
 * with default options.
 * Errors: WEFT_E_SETTING, WEFT_E_KEY_FILE, WEFT_E_NO_TRANSPORT, WEFT_E_UNSUPPORTED.
 */
WEFT_API int weft_open(const weft_options *options, weft_context **context, weft_queue **queue);

/*
 * Disconnects every connection, waits for that as weft_disconnect() would, and closes everything
 * in the context. No handler runs meanwhile. Posted buffers and regions must stay valid until it
 * returns. Threads in weft_wait() get WEFT_E_STALE.
 *
 * The process may then exit, and sends that succeeded are still delivered. While some are in this
 * host's kernel, the call waits for as long as the peer's host lives, even if the peer is stopped.
 * Errors: WEFT_E_STATE in a handler or under weft_lock().
 */
WEFT_API int weft_close(weft_context *context);

/*
 * Starts what weft_close() would wait for, without blocking; a handler may call it. It closes the
 * listeners of the queue's context, rejects the unanswered requests, and disconnects every
 * connection. From then on weft_listen(), weft_connect(), weft_dial() and weft_accept() give
 * WEFT_E_STATE. A request that was already taken stays valid until weft_reject() or weft_close().
 *
 * Events keep flowing. After the final events of all those connections, and once nothing is left
 * to wait for, WEFT_SHUT_DOWN comes on `queue`, and weft_close() returns at once. The call can be
 * repeated: each queue that it names gets the event once. weft_close() may also be called sooner.
 */
WEFT_API int weft_shutdown(weft_queue *queue);

/*
 * Takes and releases the context's lock, which handlers hold while they run; it nests. So it can
 * guard what a handler shares with other threads, at no cost while only one thread calls. Nothing
 * progresses while it is held, except in weft_poll(). Hold it briefly.
 * Errors: weft_unlock() gives WEFT_E_STATE without a matching weft_lock().
 */
WEFT_API int weft_lock(weft_context *context);
WEFT_API int weft_unlock(weft_context *context);

/*
 * Writes a new random key to a file that only its owner can read. Contexts that are opened with
 * copies of it admit only each other, and encrypt what they send over a network.
 * Errors: WEFT_E_KEY_FILE if the file exists or cannot be written.
 */
WEFT_API int weft_keygen(const char *path);

enum weft_fact_kind {
    WEFT_FACT_TRANSPORT = 1, /* `value` is "works", "not allowed" or "unavailable" */
    WEFT_FACT_FEATURE,       /* something that a transport uses if it can; values as above */
    WEFT_FACT_SETTING,       /* `value` is the one in force */
    WEFT_FACT_LIMIT,
};

typedef struct weft_fact {
    size_t size;
    uint32_t kind; /* enum weft_fact_kind */
    const char *name;
    const char *value;
    const char *text; /* what it is or, if it does not work, why and what to do */
} weft_fact;

/* Calls `report` for each fact, kind by kind. A fact is valid only during its call. */
WEFT_API int weft_describe(weft_context *context, void (*report)(const weft_fact *fact, void *user),
                           void *user);

enum weft_stat_kind {
    WEFT_STAT_CONTEXT = 1, /* its counts cover all connections that it has ever had */
    WEFT_STAT_LISTENER,    /* has only `local` */
    WEFT_STAT_LINK,        /* the path to one peer, which its connections share */
};

typedef struct weft_stat {
    size_t size;
    uint32_t kind;    /* enum weft_stat_kind */
    uint32_t context; /* contexts are numbered from 1, as their process opens them */
    char transport[16];
    char local[WEFT_ADDRESS_SIZE];
    char peer[WEFT_ADDRESS_SIZE];
    char failure[WEFT_TEXT_SIZE]; /* a context's latest error, or why a link has ended */
    uint64_t connections;         /* that are neither new nor closed */
    uint64_t unfinished;          /* operations, receives apart */
    /* These five are sums of those in weft_conn_info. */
    uint64_t waiting;
    uint64_t operations;
    uint64_t bytes;
    uint64_t received;
    uint64_t received_bytes;
    uint64_t served; /* a context's: accesses to its regions that it has carried out for peers */
    uint64_t errors; /* connections that ended badly; for a context, refused callers too */
    /*
     * Bytes of this side's regions that the link's peer, or any peer of the context, has read and
     * written; an atomic writes 8. Direct access is included, as the peer reports it. What an RDMA
     * adapter serves is not, and a process of release 0.1.0 shows 0.
     */
    uint64_t peer_read_bytes;
    uint64_t peer_written_bytes;
} weft_stat;

/*
 * Looks inside a running process of the same user, network namespace and pid namespace; root may
 * look inside any user's. Calls `report` for each of its contexts, followed by that one's listeners
 * and links, and returns the number of contexts, which may be 0. A row is valid only during its
 * call. A link is known by its context and its two addresses.
 * Errors: WEFT_E_INVALID if there is no such process; WEFT_E_DENIED; WEFT_E_AGAIN if the rows broke
 * off; WEFT_E_TIMEOUT if the process is stopped, or keeps a context locked.
 */
WEFT_API int weft_inspect(int pid, void (*report)(const weft_stat *row, void *user), void *user);

/* ---- Queues ---- */

typedef struct weft_queue_options {
    size_t size;
    /*
     * Takes the queue's events in place of weft_poll() and weft_wait(). The handlers of a context
     * run one at a time, in event order across all its queues, holding its lock: on the background
     * thread, inside weft_poll() and weft_wait(), or as any other call is about to release the
     * lock. A handler may make any call but weft_wait() and weft_close(), and must not block.
     * Never call Weft while holding a lock of your own that a handler takes. The background
     * thread has at least 512 KiB of stack.
     */
    void (*handler)(const weft_event *event, void *user);
    void *user;             /* for the handler */
    uint64_t interruptible; /* if not 0, a signal handler ends a wait that is asleep */
    /*
     * If not null, it is called with the `user` of each event that names a connection, as that
     * event is handed out, and so never after weft_conn_close(). Threads that share the queue count
     * a reference here, and drop it when they have dealt with the event. The one that closes the
     * connection drops the connection's own, and whoever drops the last can free `user`.
     *
     * It runs holding the context's lock, and must not block. Of the calls on that context it may
     * make only weft_queue_interrupt(); the others give WEFT_E_STATE.
     */
    void (*retain)(void *user);
} weft_queue_options;

/* Opens a queue of events. It never overflows. */
WEFT_API int weft_queue_open(weft_context *context, const weft_queue_options *options,
                             weft_queue **queue);

/*
 * Closes the queue. Threads that wait on it get WEFT_E_STALE.
 * Errors: WEFT_E_BUSY while a connection or listener uses it.
 */
WEFT_API int weft_queue_close(weft_queue *queue);

/*
 * Does the context's pending work on this thread, then takes up to `max` events and returns their
 * number. Never blocks. With `max` 0, `events` may be null and only the work is done.
 */
WEFT_API int weft_poll(weft_queue *queue, weft_event *events, int max);

/*
 * As weft_poll(), but sleeps until there is an event; returns 0 at the timeout. It first spins for
 * up to 50 us, if that has lately paid. With `max` 0, or on a queue with a handler, only the
 * timeout or an error ends it.
 * Errors: WEFT_E_INTERRUPTED, WEFT_E_SIGNAL; WEFT_E_STATE in a handler or under weft_lock().
 */
WEFT_API int weft_wait(weft_queue *queue, weft_event *events, int max, int64_t timeout_us);

/*
 * Makes one weft_wait() on the queue that finds no event return WEFT_E_INTERRUPTED: one under way
 * or else the next. Interruptions do not add up.
 */
WEFT_API int weft_queue_interrupt(weft_queue *queue);

/*
 * Returns a descriptor for an event loop, made on first use and owned by the queue. Only poll it.
 * After weft_queue_arm() it is readable when the queue holds an event, or a message has come for
 * weft_poll() to find; now and then that gives no event. So: arm, wait for the descriptor, take
 * events, and arm again. That works edge-triggered too, even if events are left.
 */
WEFT_API int weft_queue_fd(weft_queue *queue);

/*
 * Arms the descriptor, if there is one, and hands the context's work to the background thread at
 * once; left alone, that thread may step in only 1 to 2 ms after the last poll. Call it before
 * blocking outside Weft, on a queue with a handler too.
 */
WEFT_API int weft_queue_arm(weft_queue *queue);

/* ---- Listeners ---- */

typedef struct weft_listen_options {
    size_t size;
    void *user; /* comes back in each WEFT_REQUEST event */
    /* After this long (default 60 s) without an answer, a requester gets WEFT_E_TIMEOUT. */
    int64_t answer_timeout_us;
    /*
     * If not 0, other listeners of the same user, in any context or process, may listen at the same
     * address and port (SO_REUSEPORT). Each must set this, or it gets WEFT_E_IN_USE. Port 0 picks a
     * port that nobody has. The kernel spreads the dialling contexts over the listeners, and all
     * connections of one dialling context go to one of them, since they share a link. Callers over
     * an RDMA adapter all go to the first listener.
     */
    uint64_t shared;
} weft_listen_options;

typedef struct weft_listener_info {
    size_t size;
    char address[WEFT_ADDRESS_SIZE]; /* numeric, with the port in use */
    uint32_t port;
} weft_listener_info;

/*
 * Listens at "host:port" or "[v6]:port"; ":port" means every interface, and port 0 picks one.
 * Requests arrive on `queue`. Blocks while it resolves a host name.
 * Errors: WEFT_E_ADDRESS, WEFT_E_RESOLVE, WEFT_E_IN_USE.
 */
WEFT_API int weft_listen(weft_queue *queue, const char *address, const weft_listen_options *options,
                         weft_listener **listener);

/* Tells the address that the listener is bound to. */
WEFT_API int weft_listener_query(weft_listener *listener, weft_listener_info *info);

/*
 * Frees the port at once, unless an accept waits for its peer to call again. Connections live on,
 * and requests already taken from the queue can still be answered; the others are rejected or, on a
 * shared port, go to the listeners that remain.
 */
WEFT_API int weft_listener_close(weft_listener *listener);

/* ---- Connections ---- */

typedef struct weft_conn_options {
    size_t size;
    void *user;             /* comes back in each event */
    weft_queue *send_queue; /* for all operations but receives; default: the connection's queue */
    weft_queue *recv_queue; /* for receives; the same default */
    weft_pool *pool;        /* take receives from here; none can be posted on the connection */
    uint32_t depth;         /* unfinished operations, receives apart; default 1024 */
    uint32_t domain;        /* the peer can reach regions of this domain and of domain 0 */
    /*
     * A disconnect aborts after this long (default 1 s) without progress: bytes moving, a sync
     * under way, or the peer taking messages here or from its pool. Messages of a peer that has
     * closed wait through any pause of this program. They are dropped once it has kept finding the
     * connection's queues empty for this long, and offered no receive.
     */
    int64_t close_timeout_us;
    /*
     * If not 0, back-pressure in bytes: once operations must wait and the unfinished ones have this
     * many, posts give WEFT_E_AGAIN until half have ended. One operation may be of any length. Each
     * WEFT_E_AGAIN, for `depth` too, is followed by WEFT_ROOM on the send queue, or WEFT_CLOSED.
     */
    size_t depth_bytes;
} weft_conn_options;

typedef struct weft_connect_options {
    size_t size;
    const void *data; /* private data for the listener; copied */
    size_t length;
    int64_t timeout_us; /* default 10 s */
    int64_t retry_us;   /* while nothing listens, dials again for this long, within the timeout */
    /*
     * If not 0, only asks whether a listener is there. Its program sees no request, and the
     * connection goes straight to WEFT_CLOSED: with WEFT_OK if one is.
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
    int32_t status; /* that of the final event */
    char transport[16];
    char why[WEFT_TEXT_SIZE];    /* why that transport, and not each one preferred to it */
    char reason[WEFT_TEXT_SIZE]; /* once closed, why */
    char local[WEFT_ADDRESS_SIZE];
    char peer[WEFT_ADDRESS_SIZE];
    uint64_t operations;     /* that succeeded, receives apart */
    uint64_t bytes;          /* that those moved */
    uint64_t direct;         /* those of them done straight in the peer's memory */
    uint64_t received;       /* receives that succeeded */
    uint64_t received_bytes; /* their lengths */
    uint64_t waiting;        /* operations of the peer that are held up for want of a receive */
} weft_conn_info;

/*
 * Opens an unconnected connection whose events go to `queue`. Anything can be posted on it at once,
 * and starts when it is established.
 */
WEFT_API int weft_conn_open(weft_queue *queue, const weft_conn_options *options, weft_conn **conn);

/*
 * Starts to connect, without blocking. Then comes WEFT_CONNECTED, or WEFT_CLOSED with
 * WEFT_E_RESOLVE, _REFUSED, _REJECTED, _UNREACHABLE, _TIMEOUT, _NO_TRANSPORT, _DENIED, _PROTOCOL,
 * _LIMIT or _PEER_DIED.
 * Errors: WEFT_E_ADDRESS, WEFT_E_SETTING, WEFT_E_NO_TRANSPORT; WEFT_E_STATE unless the connection
 * is new.
 */
WEFT_API int weft_connect(weft_conn *conn, const char *address,
                          const weft_connect_options *options);

/* weft_conn_open() and weft_connect(), with default options. */
WEFT_API int weft_dial(weft_queue *queue, const char *address, weft_conn **conn);

/*
 * Establishes `conn`, a new connection of the same context, and ends the request. WEFT_CONNECTED is
 * queued before the peer hears of it, and WEFT_CLOSED follows if the peer has given up meanwhile.
 * If the request came over an RDMA adapter that cannot carry the connection, the peer calls again
 * over a link, and WEFT_CONNECTED waits for that.
 * Errors: WEFT_E_STATE unless the connection is new; WEFT_E_UNSUPPORTED if verbs is the only
 * transport and the connection has a pool that places, or that has a `lend_total`.
 */
WEFT_API int weft_accept(weft_request *request, weft_conn *conn, const void *data, size_t length);

/* Ends the request. The peer gets WEFT_CLOSED with WEFT_E_REJECTED, and the data. */
WEFT_API int weft_reject(weft_request *request, const void *data, size_t length);

/* Fills in the transport, why, and the addresses. */
WEFT_API int weft_request_query(weft_request *request, weft_conn_info *info);

/* Tells the connection's state, transport, addresses and counters. */
WEFT_API int weft_conn_query(weft_conn *conn, weft_conn_info *info);

/*
 * Starts an orderly close, after everything posted on either side. Each side then gets WEFT_CLOSED:
 * with WEFT_E_ABORTED if its work stalled past the close timeout or was left undone. Even then, a
 * peer that goes on taking messages gets the sends that succeeded. The peer's messages that find no
 * receive here are dropped, and this side still gets WEFT_OK. If the connection is not established
 * yet, and nothing but receives is posted, WEFT_CLOSED comes at once with WEFT_E_CANCELLED.
 *
 * Unused receives end with WEFT_E_CANCELLED before that event. If the peer closed or died first,
 * and no operation failed, they stay posted, and more can be, until this call. It is never an error
 * to repeat it.
 */
WEFT_API int weft_disconnect(weft_conn *conn);

/*
 * Frees the connection in any state. From now on its buffers are not touched and no event names it,
 * not even one that was already queued; a pool gets back the buffers of such events. What has left
 * this process still reaches the peer, whose WEFT_CLOSED has WEFT_E_ABORTED if that was not all;
 * call weft_close() before exiting. Nothing that the peer posts afterwards reaches this memory.
 */
WEFT_API int weft_conn_close(weft_conn *conn);

/* ---- Posting ---- */

/*
 * Posts operations in order, and returns how many. If that is fewer than `count`, posting the rest
 * gives the error; 0 only if `count` is. Never blocks, and nothing posted needs a further call.
 *
 * Operations start and end in posting order, receives among themselves. Unless fenced, one may
 * overtake an earlier read, atomic or flush. A message that finds no receive waits, and holds up
 * what was posted after it. The last aligned word (up to 8 bytes) of a write or a message lands
 * last and whole, so a program can spin on it; on a message, only if the receive's queue has no
 * descriptor. Buffers belong to Weft until their operation ends. Let one in each `depth` operations
 * have an event, so that there is one to wait for after WEFT_E_AGAIN; or set `depth_bytes`.
 *
 * Unless it has WEFT_MAY_FAIL, an operation that fails ends its connection, on both sides with its
 * status; all others end with WEFT_E_CANCELLED. It can fail with WEFT_E_TOO_LONG (a send only with
 * WEFT_DELIVERED), _NO_REGION, _RANGE, _RIGHTS, _DOMAIN, _NOT_DURABLE, _STORAGE, _ACCESS or _STALE.
 * If the connection breaks, the oldest one has the status of the final event.
 *
 * Errors: WEFT_E_AGAIN, WEFT_E_CLOSED, WEFT_E_ALIGNMENT; WEFT_E_RANGE for a buffer outside the
 * region that it names; WEFT_E_STATE for a receive on a connection with a pool.
 */
WEFT_API int weft_post(weft_conn *conn, const weft_op *ops, int count);

/* weft_post() for one operation on one buffer. They return 0 on success. */
WEFT_API int weft_send(weft_conn *conn, const void *data, size_t length, uint64_t id,
                       uint32_t flags);
WEFT_API int weft_recv(weft_conn *conn, void *data, size_t length, uint64_t id);
WEFT_API int weft_write(weft_conn *conn, const void *data, size_t length, weft_remote to,
                        uint64_t id, uint32_t flags);
WEFT_API int weft_read(weft_conn *conn, void *data, size_t length, weft_remote from, uint64_t id,
                       uint32_t flags);

/*
 * Cancels the oldest receive with this id that no message has taken. It ends at once, with
 * WEFT_E_CANCELLED, and the connection goes on: the next message is for the next receive. What the
 * peer had sent for it waits outside `waiting_bytes`. If that comes to over 64 MiB, or the budget
 * if larger, for all connections together, the one that adds more ends with WEFT_E_LIMIT.
 * Errors: WEFT_E_TOO_LATE if there is none, so that its event has come or will; WEFT_E_STATE on a
 * connection with a pool; WEFT_E_UNSUPPORTED over an RDMA adapter.
 */
WEFT_API int weft_cancel(weft_conn *conn, uint64_t id);

/* ---- Receive pools ---- */

/* A message that has begun to arrive, as a pool's place function sees it. */
typedef struct weft_placement {
    size_t size;
    weft_conn *conn;
    void *user;         /* from the options of the connection */
    size_t length;      /* of the whole message */
    const void *head;   /* a copy of its first bytes, aligned as by malloc() */
    size_t head_length; /* `length`, up to WEFT_HEAD_SIZE; 0 with WEFT_WRITTEN */
    uint32_t flags;     /* as its event will have them */
    uint32_t immediate;

    /* The function's answer. */
    weft_buffer *buffers; /* room for WEFT_PLACED_BUFFERS, which it fills in */
    uint64_t id;          /* comes back in the WEFT_RECV event */
} weft_placement;

typedef struct weft_pool_options {
    size_t size;
    /*
     * If not 0, the pool has buffers of its own of this size, and lends one as the `data` of each
     * WEFT_RECV event, failed ones too. They are 64-byte aligned, and a zero byte follows each
     * message. Otherwise the caller posts the buffers.
     */
    size_t lend_size;
    size_t lend_count; /* default 1024; while all are lent, messages wait */
    /*
     * If not null, the pool places: this function chooses the buffers for each message as it
     * arrives, and returns how many it has named. They take the whole message, head included, as
     * those of a posted receive would. A buffer with null `data` drops its share of the bytes.
     *
     * It returns WEFT_E_AGAIN to let the message wait. It is then asked again by weft_pool_post()
     * with a `count` of 0, and may be asked sooner. Any other error, or a buffer that a post would
     * refuse, ends the connection with that status.
     *
     * It runs holding the context's lock, on any thread that does the context's work, the
     * background thread too. It must not block. Of the calls on that context it may make only
     * weft_queue_interrupt(); the others give WEFT_E_STATE. A connection with such a pool never
     * dials over an RDMA adapter.
     */
    int (*place)(weft_placement *placement, void *user);
    void *user; /* for `place` */
    /*
     * If not 0, the pool fits its buffers: `lend_size` is the largest message, each message is lent
     * a buffer of its own length, and `lend_count` must be 0. At most this many bytes are lent or
     * being filled at once; a buffer counts as its message and up to 512 bytes more. Memory is
     * allocated as messages come, and given back after a burst.
     *
     * A message that finds no room waits its turn. Others pass it, as far as an eighth of the total
     * allows. A longer one than `lend_size` fails with WEFT_E_TOO_LONG, and an empty buffer. Like
     * one that places, such a pool cannot serve a connection over an RDMA adapter.
     */
    size_t lend_total;
    /*
     * The part of `lend_total` that one connection can hold; its further messages wait. It must
     * have room for a largest message. The default is an eighth, or one largest message if that is
     * more. With the default, four stopped peers cannot starve a fifth, and for that the total must
     * have room for six largest messages.
     */
    size_t lend_share;
} weft_pool_options;

/*
 * Opens a pool of receives for many connections. A receive ends on the queue of the connection that
 * used it, and is never cancelled.
 * Errors: WEFT_E_INVALID if the options contradict each other.
 */
WEFT_API int weft_pool_open(weft_context *context, const weft_pool_options *options,
                            weft_pool **pool);

/*
 * As weft_post(), for WEFT_RECV only. A pool that places takes no receives; with a `count` of 0,
 * its function is asked again about each connection's oldest waiting message.
 * Errors: WEFT_E_RANGE; WEFT_E_STATE if the pool lends, or for a receive if it places.
 */
WEFT_API int weft_pool_post(weft_pool *pool, const weft_op *ops, int count);

/*
 * Gives a lent buffer back: in any order, and also after its connection is closed.
 * Errors: WEFT_E_INVALID unless the pool has lent `data`, and does not have it back.
 */
WEFT_API int weft_pool_release(weft_pool *pool, void *data);

/*
 * Frees the pool and the buffers that it has lent; posted receives are dropped without an event.
 * Errors: WEFT_E_BUSY while a connection uses it.
 */
WEFT_API int weft_pool_close(weft_pool *pool);

/* ---- Regions ---- */

enum weft_rights {
    WEFT_ALLOW_READ = 1 << 0,
    WEFT_ALLOW_WRITE = 1 << 1,   /* atomic write too */
    WEFT_ALLOW_ATOMIC = 1 << 2,  /* fetch-add and compare-swap */
    WEFT_ALLOW_DURABLE = 1 << 3, /* durable flush */
    /*
     * With WEFT_ALLOW_DURABLE: the caller vouches for memory that Weft cannot see any storage
     * behind. A durable flush there is then a visible one.
     */
    WEFT_ASSUME_DURABLE = 1 << 4,
};

typedef struct weft_region_options {
    size_t size;
    uint32_t domain; /* if not 0, only connections of this domain can reach the region */
    uint32_t reserved;
    /*
     * For weft_region_register(). If not 0, a descriptor of the memfd that the memory is a
     * MAP_SHARED mapping of, at any offset. Peers of the same user on this host are then handed the
     * whole file, and copy to and from the region themselves, as with weft_region_allocate(); but
     * not if it has huge pages (MFD_HUGETLB). Weft takes a descriptor of its own, by the same rule.
     * It adds F_SEAL_SHRINK for good, so create the file with MFD_ALLOW_SEALING. It never frees or
     * unmaps the memory.
     */
    int64_t memfd;
} weft_region_options;

typedef struct weft_region_info {
    size_t size;
    void *data;
    size_t length;
    weft_remote remote; /* of the first byte; what a peer needs, on any transport */
    uint32_t rights;
    uint32_t domain;
} weft_region_info;

/*
 * Lets peers reach the caller's memory, as far as `rights` (enum weft_rights) allow. Regions may
 * overlap and need no alignment. The memory must stay mapped until the region is closed.
 * Errors: WEFT_E_INVALID if it is not mapped for the reading or writing that `rights` allow, or if
 * `memfd` does not hold it or cannot be sealed; WEFT_E_NOT_DURABLE for WEFT_ALLOW_DURABLE on
 * anything but persistent memory or a shared mapping of a file on storage.
 */
WEFT_API int weft_region_register(weft_context *context, void *data, size_t length, uint32_t rights,
                                  const weft_region_options *options, weft_region **region);

/*
 * Makes a region of new, zeroed, page-aligned memory. It is the fastest kind: peers of the same
 * user on this host copy to and from it themselves. That takes one descriptor; once three quarters
 * of the process's are in use, it takes none, and is as fast as a registered region.
 * Errors: WEFT_E_NOT_DURABLE for WEFT_ALLOW_DURABLE.
 */
WEFT_API int weft_region_allocate(weft_context *context, size_t length, uint32_t rights,
                                  const weft_region_options *options, weft_region **region);

/*
 * Makes the region available in another context of this process too, with the same memory, rights,
 * domain, address and key. So one weft_remote is valid whichever context a peer reaches, with
 * direct access if the region has that. The share is a region of `context`, and the two are closed
 * separately, in any order.
 *
 * An RDMA adapter chooses its own keys, so a share is reached over links only. While a context has
 * one, its new connections do not use the adapter.
 * Errors: WEFT_E_STATE if the context has this region already; WEFT_E_LIMIT if another of its
 * regions has the same key, a chance of one in 2^32 for each, so make the region again;
 * WEFT_E_UNSUPPORTED if verbs is its only transport.
 */
WEFT_API int weft_region_share(weft_region *region, weft_context *context, weft_region **shared);

/* Tells where the region lies, and how peers name it. */
WEFT_API int weft_region_query(weft_region *region, weft_region_info *info);

/*
 * Closes the region. Once this returns, no peer touches the memory through it; accesses under way
 * fail with WEFT_E_NO_REGION. Allocated memory is freed with the last of its shares.
 *
 * There is one exception, for memory with direct access that outlives the region: in the program's
 * `memfd`, or allocated and still shared. Nothing that a peer posts after this call reaches it, but
 * a direct write or atomic that has begun may finish, as late as that peer next runs. Before such
 * memory is put to another use, hear from the peers that they are done with it.
 */
WEFT_API int weft_region_close(weft_region *region);

#ifdef __cplusplus
}
#endif

#endif
