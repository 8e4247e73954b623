/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The libibverbs drop-in: the device weft0, as one Weft context in each process.
 *
 * Files, in order. Each calls only those listed before it.
 *   unsupported.c  the exports that only fail
 *   names.c        names and rates
 *   device_file.c  the device's file, for programs that check for one
 *   port.c         the port: its addresses, and the settings
 *   device.c       the device list, and its attributes
 *   timer.c        timers
 *   async.c        asynchronous events
 *   memory.c       protection domains and memory regions
 *   buffer.c       ibv_alloc_buf() and ibv_reg_mr_ex()
 *   ah.c           address handles, and the headers of datagrams
 *   channel.c      completion channels
 *   cq.c           completion queues
 *   cq_ex.c        polling an extended completion queue
 *   work_queue.c   completing and flushing work requests; closing paths
 *   receive.c      posting receives, and choosing one for each message
 *   srq.c          shared receive queues
 *   path.c         dialling and accepting the connections of a queue pair
 *   send.c         posting to the send queue
 *   batch.c        the ibv_wr_*() calls
 *   qpn.c          queue pair numbers, and their listeners
 *   modify.c       the state machine of a queue pair
 *   qp.c           creating and destroying queue pairs
 *   dispatch.c     Weft's events
 *   context.c      opening the device, and the calls that start the adapter
 *
 * A function that can fail returns 0 or an errno value, and has logged the reason.
 */
#ifndef IBVERBS_ADAPTER_H
#define IBVERBS_ADAPTER_H

#include "log.h"
#include "mailbox.h"
#include "weft0.h"

#include <stdatomic.h>
#include <sys/queue.h>

enum {
    MAX_OBJECTS = 1 << 20, /* reported for each kind; only memory limits them */
    MAX_WR = 1 << 15,
    MAX_SGE = WEFT_PLACED_BUFFERS,
    MAX_INLINE = 1024,
    MAX_CQE = (1 << 22) - 1,
    MTU = 4096,
    COMP_VECTORS = 64,
};

#define MAX_MESSAGE (UINT32_C(1) << 31)

/* What all the process's device contexts share. Its engine's lock guards every object below. */
struct adapter {
    struct engine engine;
    uint32_t last_handle;
    struct mr **regions; /* a hash table by key */
    size_t region_buckets, region_count;
    LIST_HEAD(, qpn_block) blocks;
    LIST_HEAD(, timer) timers;
    bool has_timer_thread;
};

/* An open device. It is freed when it is closed and has no objects. */
struct context {
    struct mailbox async_events; /* of struct async_event */
    atomic_uint objects;         /* protection domains, completion queues and channels */
    struct verbs_context verbs;
};

struct pd {
    struct ibv_pd ibv; /* its handle is the Weft domain */
    struct adapter *adapter;
    unsigned users;
};

/* The lkey and the rkey are both the key of the Weft region. */
struct mr {
    struct ibv_mr ibv;
    uint64_t iova;
    unsigned access;
    weft_region *region;
    struct mr *next; /* in its bucket */
};

struct ah {
    struct ibv_ah ibv;
    union ibv_gid source, destination;
};

struct channel {
    struct ibv_comp_channel ibv;
    struct adapter *adapter;
    struct mailbox events; /* of struct cq * */
};

struct cqe {
    struct ibv_wc wc;
    struct qp *qp;
    uint32_t frees_up_to; /* of a send: polling it frees the send queue's slots before this one */
    bool is_send;
};

struct cq {
    union {
        struct ibv_cq ibv;
        struct ibv_cq_ex ex;
    };
    struct adapter *adapter;
    struct ring entries; /* of struct cqe */
    enum { ARMED_FOR_NONE, ARMED_FOR_SOLICITED, ARMED_FOR_ANY } armed;
    bool skipped_work; /* the latest poll left entries, and did not poll Weft */
    bool ignores_overrun, has_overrun;
    bool is_broken; /* a completion was lost, so polls fail once the rest are taken */
    unsigned users;
    uint32_t events_taken, async_events_taken;
    struct cqe lost; /* takes the completions of a broken CQ */

    pthread_mutex_t polling; /* held from ibv_start_poll() to ibv_end_poll(); guards `current` */
    struct ibv_wc current;
};

static inline struct context *context_of(struct ibv_context *context)
{
    return CONTAINER_OF(context, struct context, verbs.context);
}

static inline struct pd *pd_of(struct ibv_pd *pd)
{
    return (struct pd *)pd;
}

static inline struct cq *cq_of(struct ibv_cq *cq)
{
    return (struct cq *)cq;
}

/* ---- names.c ---- */

EXPORT const char *ibv_wr_opcode_str(enum ibv_wr_opcode opcode);

/* ---- device_file.c ---- */

#define DEVICE_NAME "weft0"

/* ---- port.c ---- */

/* The port and the settings, as they were when the process first listed the devices. */
struct port {
    struct ibv_gid_entry gids[GID_TABLE_SIZE]; /* the first two are the main IPv4 address */
    uint32_t gid_count;
    bool is_confined; /* WEFT_INTERFACE is set, so listeners take the main address alone */
    bool is_strict;   /* WEFT_VERBS_STRICT */
};

extern struct port the_port;

/* Fills in `the_port`, the first time. */
int port_load(void);

/* Fails unless the context is weft0's, and not a stand-in of another library. */
int port_check(const struct ibv_context *context, uint32_t number);

/* The LID of a GID, and the GID of a LID near this port. */
uint16_t port_lid_of(const union ibv_gid *gid);
union ibv_gid port_gid_of(uint16_t lid);

int port_query(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
               size_t size);

/* Copies as much of `from` as the caller's struct holds, and zeroes the rest of that struct. */
void copy_sized(void *to, size_t to_size, const void *from, size_t from_size);

extern struct ibv_device *const the_device;

/* ---- device.c ---- */

int device_query(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                 struct ibv_device_attr_ex *attr, size_t size);

/* ---- timer.c ---- */

/* A zeroed timer is not set. */
struct timer {
    LIST_ENTRY(timer) member;
    int64_t due_us;
    void (*expired)(struct timer *timer);
};

/*
 * Has `expired` called under the lock, up to 5 ms late. A timer that is set keeps its time. False
 * if no thread can be started.
 */
bool timer_set(struct adapter *adapter, struct timer *timer, int64_t delay_us,
               void (*expired)(struct timer *timer));
void timer_cancel(struct timer *timer);

/* ---- async.c ---- */

struct async_event {
    struct ibv_async_event ibv;
    uint32_t *taken; /* the object's count of events that the program has taken */
};

void async_raise(struct ibv_context *context, struct ibv_async_event event, uint32_t *taken);

/* Drops the events that the program has not taken, of the object that has this count. */
void async_forget(struct ibv_context *context, const uint32_t *taken);

int async_take(struct adapter *adapter, struct ibv_context *context, struct ibv_async_event *event);

/* ---- memory.c ---- */

/* The Weft rights that match a mask of enum ibv_access_flags. */
static inline uint32_t rights_of(unsigned access)
{
    return (access & IBV_ACCESS_REMOTE_READ ? WEFT_ALLOW_READ : 0U) |
           (access & IBV_ACCESS_REMOTE_WRITE ? WEFT_ALLOW_WRITE : 0U) |
           (access & IBV_ACCESS_REMOTE_ATOMIC ? WEFT_ALLOW_ATOMIC : 0U);
}

struct ibv_pd *pd_create(struct adapter *adapter, struct ibv_context *context);

/* Logs why memory_resolve() fails. `qp_num` is for the log. */
void memory_explain(const struct pd *pd, const struct ibv_sge *sge, uint32_t qp_num);

static inline struct mr *memory_find(const struct adapter *adapter, uint32_t key)
{
    struct mr *mr = adapter->regions ? adapter->regions[key & (adapter->region_buckets - 1)] : NULL;

    while (mr && mr->ibv.lkey != key)
        mr = mr->next;
    return mr;
}

static inline bool memory_holds(const struct mr *mr, const struct ibv_sge *sge)
{
    return sge->length <= mr->ibv.length && sge->addr - mr->iova <= mr->ibv.length - sge->length;
}

/* Checks a scatter-gather entry as an adapter does, for `access`, and finds its memory. */
static inline bool memory_resolve(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                                  weft_buffer *buffer)
{
    const struct mr *mr = memory_find(pd->adapter, sge->lkey);

    if (!mr || mr->ibv.pd != &pd->ibv || access & ~mr->access || !memory_holds(mr, sge))
        return false;
    *buffer =
        (weft_buffer){ (char *)mr->ibv.addr + (sge->addr - mr->iova), sge->length, mr->region };
    return true;
}

/* Ends all access to the context's regions. */
void memory_revoke_all(struct adapter *adapter, const struct ibv_context *context);

/* ---- ah.c ---- */

/* Checks an address vector, and finds the GIDs of its two ends. */
int ah_resolve(const struct ibv_ah_attr *attr, union ibv_gid *source, union ibv_gid *destination);

/* The header that precedes a datagram of `length` bytes in its receive. */
struct ibv_grh ah_make_header(const union ibv_gid *source, const union ibv_gid *destination,
                              size_t length);

/* ---- channel.c ---- */

struct ibv_comp_channel *channel_create(struct adapter *adapter, struct ibv_context *context);

/* Disarms the CQ, and queues its event. */
void channel_notify(struct cq *cq);
void channel_forget(struct cq *cq);

/* ---- cq.c ---- */

struct cq *cq_create(struct adapter *adapter, struct ibv_context *context,
                     const struct ibv_cq_init_attr_ex *attr);
int cq_poll(struct ibv_cq *cq, int max, struct ibv_wc *wc);
int cq_arm(struct ibv_cq *cq, int solicited_only);

/* The new size must also have room for `pending` completions that are yet to be added. */
int cq_resize(struct cq *cq, int entries, size_t pending);

/*
 * Adds a completion, which the caller fills in before it unlocks. A copy from the stack would stall
 * on the narrow stores that made it. `is_solicited` must also be true for an error.
 */
struct cqe *cq_add(struct cq *cq, bool is_solicited);

/* Drops the completions of a queue pair. */
void cq_forget(struct cq *cq, const struct qp *qp);

/* ---- cq_ex.c ---- */

void cq_ex_init(struct cq *cq);

/* ---- dispatch.c ---- */

/* Starts the process's adapter, the first time. Null with errno set on failure. */
struct adapter *adapter_get(void);

#endif
