/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The libfabric provider, and the objects that its endpoints are bound to.
 *
 * Files, in order. Each calls only those listed before it.
 *   status.c      Weft's statuses as libfabric's errors; the log
 *   info.c        fi_getinfo(): what is offered, and at which address
 *   waitable.c    blocking reads and wait descriptors
 *   cq.c          completion queues
 *   counter.c     counters
 *   eq.c          event queues
 *   av.c          address vectors
 *   mr.c          memory regions
 *   op.c          the records of operations, and their completions
 *   lane.c        posting on a connection that may be dialling or full
 *   peer.c        finding a peer, and dialling it
 *   send.c        sends, eager and by rendezvous
 *   match.c       matching messages with receives; unexpected messages
 *   receive.c     the calls that post, peek, claim and cancel receives
 *   rma.c         reads and writes
 *   arithmetic.c  what each atomic operation computes
 *   atomic.c      atomics, at the initiator and at the target
 *   inbound.c     the pool's place function: dispatch of incoming messages
 *   passive.c     passive endpoints and their connection requests
 *   setup.c       the life of a peer's connections; dispatch of Weft's events
 *   endpoint.c    opening, binding and closing an endpoint
 *   domain.c      domains
 *   fabric.c      fabrics, and the entry point
 *
 * A function that can fail returns a negative libfabric error. A parameter named `status` is a
 * weft_status.
 */
#ifndef OFI_PROVIDER_H
#define OFI_PROVIDER_H

#include "event_fd.h"
#include "ring.h"

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <weft.h>

#define PROVIDER_NAME "weft"
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define FLATTEN __attribute__((flatten))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))

/* The object that embeds `member`. Unlike libfabric's container_of(), it takes any expression. */
#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

enum {
    IOV_LIMIT = 4,
    INJECT_SIZE = 1024,
    CM_DATA_SIZE = 256,
    ATOMIC_SIZE = 4096, /* the most bytes that one atomic operation changes */
};

/* The most memory that an endpoint spends on unexpected messages. */
#define UNEXPECTED_LIMIT ((size_t)64 << 20)

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

/*
 * A fabric is a Weft context with one queue, whose handler turns Weft's events into completions. So
 * progress is automatic: the handler and the place function run on a thread that reads a queue or a
 * counter, or else on Weft's background thread.
 *
 * The context's lock guards the fabric and every object opened in it. Each libfabric call takes the
 * lock once, and Weft holds it around callbacks. Internal functions expect the lock to be held,
 * except those that fill a slot of a libfabric table. In a serial domain, an inject and a read of a
 * completion queue go without the lock.
 */
struct fabric {
    struct fid_fabric api;
    weft_context *context;
    weft_queue *queue;
    _Atomic uint32_t last_domain_id;
    atomic_size_t users;
};

struct domain {
    struct fid_domain api;
    struct fabric *fabric;
    uint32_t id;    /* Weft's protection domain */
    void *regions;  /* a tsearch() tree, by key */
    bool is_serial; /* FI_THREAD_DOMAIN: the program makes one call at a time */
    atomic_size_t users;
};

static inline void fabric_lock(const struct fabric *fabric)
{
    weft_lock(fabric->context);
}

static inline void fabric_unlock(const struct fabric *fabric)
{
    weft_unlock(fabric->context);
}

/* Does the pending work on this thread. The lock may be held or not. */
static inline void fabric_progress(const struct fabric *fabric)
{
    weft_poll(fabric->queue, NULL, 0);
}

/* ---- status.c ---- */

extern struct fi_provider provider;

int error_from_status(int status);

/* As error_from_status(), for a call of Weft's that has just failed. Logs the cause. */
int error_from_call(int status);

/* Logs the cause and the remedy at FI_LOG_LEVEL=warn, and returns `error`. */
__attribute__((format(printf, 2, 3))) int fail(int error, const char *format, ...);

/* The text of an error entry's `prov_errno`, also copied to `buffer` if there is one. */
const char *describe_error(int error, char *buffer, size_t room);

/* Fills a slot of a table, whatever its parameters. libfabric calls slots without a null check. */
#define UNSUPPORTED ((void *)return_enosys)
ssize_t return_enosys(void);

#define FID_OPS(close_function, bind_function, control_function)                                   \
    {                                                                                              \
        .size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function),         \
        .control = (control_function), .ops_open = UNSUPPORTED,                                    \
    }

/* ---- info.c ---- */

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **result);

/* The address to listen at: `wanted`, which may be null, with a wildcard host filled in. */
int info_local_address(const struct sockaddr_in *wanted, struct sockaddr_in *address);

/* Replaces an address of an fi_info by a copy of `address`. */
int info_set_address(void **field, size_t *length, const struct sockaddr_in *address);

/* ---- waitable.c ---- */

/* The part of a queue or counter that threads and event loops wait on. */
struct waitable {
    struct fabric *fabric;
    enum fi_wait_obj kind;
    struct event_fd event_fd;
    struct sleeper *sleepers;
};

int waitable_init(struct waitable *waitable, struct fabric *fabric, enum fi_wait_obj kind);
void waitable_close(struct waitable *waitable);
void waitable_wake_all(struct waitable *waitable);

static inline void waitable_wake(struct waitable *waitable)
{
    if (UNLIKELY(waitable->sleepers || !waitable->event_fd.signalled))
        waitable_wake_all(waitable);
}

/* The deadline for libfabric's timeout in milliseconds, which is negative for no limit. */
int64_t deadline_after(int timeout_ms);

/* Sleeps without the lock until a wake-up, which may be spurious. -FI_EAGAIN past the deadline. */
int waitable_sleep(struct waitable *waitable, int64_t deadline);

/* Serves fi_control(). Takes the lock. */
int waitable_control(struct waitable *waitable, int command, void *argument);

/* ---- cq.c ---- */

struct completion {
    struct fi_cq_tagged_entry entry;
    size_t overflow; /* the bytes that a truncated receive lost */
    int error;
};

/* An endpoint's pool, while it holds remote data back for lack of room in a queue. */
struct cq_waiter {
    SLIST_ENTRY(cq_waiter) member;
    weft_pool *pool;
    bool is_waiting;
};

enum { CQ_SLOTS = 256 };

/*
 * `slots` is a single-producer, single-consumer ring. The producer holds the fabric's lock. So does
 * the consumer, unless the domain is serial. When the slots are full, completions wait in
 * `backlog`, which the lock guards, until a reader has emptied the slots.
 */
struct cq {
    struct fid_cq api;
    struct domain *domain;
    struct waitable waitable;
    atomic_size_t written, taken; /* totals of slots */
    atomic_bool has_backlog;      /* `backlog` is not empty, or `overrun` is set */
    atomic_bool skips_poll;       /* see cq_read() */
    bool overrun;                 /* a completion was lost for lack of memory */
    bool interrupted;             /* by fi_cq_signal() */
    size_t entry_size;
    struct ring backlog;
    SLIST_HEAD(, cq_waiter) waiters;
    atomic_size_t users;
    struct completion slots[CQ_SLOTS];
};

int cq_open(struct fid_domain *api, struct fi_cq_attr *attr, struct fid_cq **result, void *context);
void cq_push(struct cq *cq, const struct completion *completion);
bool cq_is_empty(const struct cq *cq);

/* Whether too many completions are unread. If so, the pool is asked again once there are fewer. */
bool cq_holds_back(struct cq *cq, struct cq_waiter *waiter);

/* Asks the waiting pools again at once. */
void cq_resume_waiters(struct cq *cq);

/* ---- counter.c ---- */

struct counter {
    struct fid_cntr api;
    struct domain *domain;
    struct waitable waitable;
    uint64_t successes, errors;
    uint64_t known_errors; /* `errors` when the program last read it, set it, or was told of it */
    atomic_size_t users;
};

int counter_open(struct fid_domain *api, struct fi_cntr_attr *attr, struct fid_cntr **result,
                 void *context);
void counter_count(struct counter *counter, int error);

/* ---- eq.c ---- */

struct eq {
    struct fid_eq api;
    struct waitable waitable;
    STAILQ_HEAD(, eq_event) events;
    struct eq_event *last_error; /* holds the `err_data` that the program last got */
    bool writable;
    atomic_size_t users;
};

int eq_open(struct fid_fabric *api, struct fi_eq_attr *attr, struct fid_eq **result, void *context);

/* Queues a connection event with the peer's data. The event owns `info`, if the call succeeds. */
int eq_push(struct eq *eq, uint32_t type, struct fid *fid, struct fi_info *info, const void *data,
            size_t length);
int eq_push_error(struct eq *eq, int error, struct fid *fid, const void *data, size_t length);

/* For an object that is being closed: drops its events, and its use of `eq`, which may be null. */
void eq_unbind(struct eq *eq, const struct fid *fid);

/* ---- av.c ---- */

/* An endpoint's IPv4 address and port as one number. */
typedef uint64_t name_t;
#define NO_NAME ((name_t)0)

static inline bool name_has_port(name_t name)
{
    return (uint16_t)name != 0;
}

name_t name_from_address(const struct sockaddr_in *address);
struct sockaddr_in name_to_address(name_t name);
void name_to_text(name_t name, char text[WEFT_ADDRESS_SIZE]);

/* Parses a numeric "host:port". NO_NAME unless it is IPv4. */
name_t name_from_text(const char *text);

/* Copies a name out as fi_getname() does. */
int name_copy_out(name_t name, void *address, size_t *length);

/* Reads the argument of fi_setname(). */
int name_copy_in(const void *address, size_t length, name_t *name);

/* In both kinds of address vector, an fi_addr_t is an index into `names`. */
struct av {
    struct fid_av api;
    struct domain *domain;
    name_t *names;
    size_t count, capacity;
    size_t first_free; /* no lower index is free */
    atomic_size_t users;
};

int av_open(struct fid_domain *api, struct fi_av_attr *attr, struct fid_av **result, void *context);

static inline name_t av_name(const struct av *av, fi_addr_t address)
{
    return address < av->count ? av->names[address] : NO_NAME;
}

/* ---- mr.c ---- */

extern struct fi_ops_mr mr_ops;

/* Checks a peer's access that the provider, and not Weft, carries out or reports. */
bool mr_allows(struct domain *domain, uint64_t key, uint64_t address, uint64_t length,
               uint64_t access);

/* ---- arithmetic.c ---- */

/* The size of an element, or 0 if the operation is not defined for the type. */
size_t arithmetic_size(unsigned datatype, unsigned op);

/* Applies a defined operation to `count` elements. No pointer need be aligned. */
void arithmetic_apply(unsigned datatype, unsigned op, char *target, const char *operands,
                      const char *compares, size_t count);

/* ---- domain.c ---- */

int domain_open(struct fid_fabric *api, struct fi_info *info, struct fid_domain **result,
                void *context);

#endif
