/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints, their peers and their operations. provider.h lists the files. */
#ifndef OFI_ENDPOINT_H
#define OFI_ENDPOINT_H

#include "provider.h"
#include "wire.h"

struct peer;

/* The id of a Weft operation points to this callback. An id of 0 means that nothing waits. */
struct pending {
    void (*finish)(struct pending *self, struct peer *peer, int error);
};

static inline struct pending *pending_from_id(uint64_t id)
{
    return (struct pending *)(uintptr_t)id; /* NOLINT(performance-no-int-to-ptr) */
}

/*
 * The record of a libfabric operation, from its post to its completion. At any time it is on one
 * list (posted, awaiting or expecting), or belongs to one Weft operation, or has claimed a message
 * that is still arriving.
 */
struct op {
    struct pending pending;
    TAILQ_ENTRY(op) member;
    struct endpoint *endpoint;
    void *context;
    uint64_t flags; /* those of the call, with the direction and the kind of operation */
    struct iovec iov[IOV_LIMIT];
    size_t iov_count;
    size_t capacity;      /* the bytes of `iov` */
    size_t length;        /* the bytes of the message */
    uint64_t id;          /* of a rendezvous or an atomic */
    struct header header; /* as sent or received; in a posted receive, the tag to match */

    /* For a receive. */
    uint64_t ignore;
    name_t source;     /* NO_NAME matches every peer */
    struct op *parent; /* the multi-receive buffer that this receive is a part of */
    size_t references; /* of such a buffer: its unfinished parts, and one while it is posted */
};
TAILQ_HEAD(op_list, op);

/* A message that arrived before its receive. */
struct message {
    struct pending pending;
    TAILQ_ENTRY(message) member;
    struct peer *peer;
    struct header header;
    size_t length;
    uint64_t offer_id;
    bool has_arrived;
    int error;           /* the message was cut off, or its offer is void */
    struct op *receive;  /* matched while the message was still arriving */
    void *claim_context; /* of the peek that claimed it */
    char bytes[];        /* of an eager message */
};
TAILQ_HEAD(message_list, message);

/* A Weft connection, and the operations that wait until it is established or has room. */
struct lane {
    struct peer *peer;
    weft_conn *conn;
    _Atomic(weft_conn *) clear_conn; /* `conn`, while it is established and nothing is deferred */
    bool is_established;
    size_t events_due; /* messages that are placed, and whose events have not been handled */
    STAILQ_HEAD(, deferred) deferred;
    size_t deferred_count;
};

/* How long fi_close() waits for a peer that takes nothing. */
enum { CLOSE_TIMEOUT_MS = 10000 };

/* Marks the name of the accepting end of an endpoint's connections to itself. */
#define NAME_OF_SELF ((name_t)1 << 48)

enum peer_state { PEER_IDLE, PEER_DIALLING, PEER_CONNECTED, PEER_CLOSING };

/*
 * Another endpoint, as one endpoint sees it. The record is made at the first contact and lives as
 * long as the endpoint. When its connections have ended it is idle again, and the next send dials.
 *
 * The ordered lane carries what the program posts. It stalls while the receiver is at its bound for
 * unexpected messages, for results of atomics or for remote data. The reply lane never stalls, and
 * keeps long payloads out of the way of short messages. A connected endpoint has only the ordered
 * lane.
 */
struct peer {
    name_t name; /* first, as the key in the endpoint's tree */
    struct endpoint *endpoint;
    SLIST_ENTRY(peer) member;
    enum peer_state state;
    struct lane ordered, reply;
    int64_t dial_deadline;
    int close_status;           /* of the ordered lane */
    bool has_dialled;           /* this side dials the lanes, and the peer accepts them */
    bool wants_close;           /* disconnect as soon as nothing is deferred */
    bool has_died;              /* and has not connected since */
    bool throttles_us;          /* the peer is short of memory for unexpected messages */
    bool is_throttled;          /* this endpoint has said the same to the peer */
    size_t unexpected_bytes;    /* its part of the endpoint's */
    unsigned atomics_in_flight; /* this endpoint's, in `awaiting` */
    unsigned atomics_to_answer; /* the peer's, from their arrival until their results have left */
    uint64_t last_id;
    struct op_list awaiting;  /* offers and atomics, until the peer answers */
    struct op_list expecting; /* receives that have pulled their payload, oldest first */
};

struct direction {
    struct cq *cq;
    uint64_t default_flags; /* for the calls that take no flags */
    uint64_t forced_flags;  /* FI_COMPLETION, unless completions are selective */
};

enum { COUNTER_SEND, COUNTER_RECV, COUNTER_READ, COUNTER_WRITE, COUNTER_KINDS };

struct match_queue {
    struct op_list posted;
    struct message_list unexpected;
};

/*
 * An endpoint owns a pool that places, its peers and its operations. A reliable datagram endpoint
 * also has a listener, whose address is its name. fi_close() blocks until the peers' connections
 * have closed, so no event outlives the endpoint. The fabric's lock guards all of it.
 */
struct endpoint {
    struct fid_ep api;
    struct fabric *fabric;
    struct domain *domain;
    struct av *av;
    struct eq *eq;
    struct direction tx, rx;
    struct counter *counters[COUNTER_KINDS];
    uint64_t caps;
    bool is_connected_type; /* FI_EP_MSG */
    bool injects_unlocked;  /* the domain is serial, and no counter counts sends */
    bool is_enabled, is_closing;

    name_t name;
    weft_listener *listener;
    weft_pool *pool;
    SLIST_HEAD(, peer) peers;
    void *peers_by_name;            /* a tsearch() tree */
    struct peer **peers_by_address; /* a cache, indexed by fi_addr_t */
    size_t cached_addresses;
    size_t dead_peers;
    struct waitable peer_ended;

    struct peer *only_peer; /* of a connected endpoint; null otherwise */
    weft_request *request;  /* until fi_accept() */
    name_t remote_name;     /* from the fi_info */

    struct match_queue untagged, tagged;
    struct message_list claimed;
    size_t unexpected_bytes;
    size_t min_multi_recv;
    bool is_stalled;    /* a message waits in Weft; see place_later() */
    bool is_throttling; /* some peer is throttled */
    struct cq_waiter cq_waiter;

    struct op *spare_ops;         /* linked through `parent` */
    char scratch[WEFT_HEAD_SIZE]; /* takes Weft's copy of a message that is already delivered */
    struct pending lost_send;     /* for sends that completed when they were posted */
};

static inline struct endpoint *endpoint_of(struct fid_ep *api)
{
    return OWNER_OF(api, struct endpoint, api);
}

/* Ends a call that posts. A program may retry -FI_EAGAIN without reading a queue, so progress. */
static inline ssize_t endpoint_leave(struct endpoint *endpoint, int result)
{
    if (result == -FI_EAGAIN)
        fabric_progress(endpoint->fabric);
    fabric_unlock(endpoint->fabric);
    return result;
}

/* The flags of a transmit call that takes none, of one that takes `flags`, and of an inject. */
static inline uint64_t tx_defaults(struct fid_ep *api)
{
    return endpoint_of(api)->tx.default_flags | endpoint_of(api)->tx.forced_flags;
}

#define TX_FLAGS                                                                                   \
    (FI_COMPLETION | FI_REMOTE_CQ_DATA | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |   \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* Ignoring these would break a promise, so a call that has one fails. */
#define REFUSED_TX_FLAGS (FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE)

static inline int refuse_tx_flags(void)
{
    return fail(-FI_EBADFLAGS, "FI_FENCE, FI_TRIGGER and FI_COMMIT_COMPLETE are not offered");
}

static inline uint64_t tx_flags(struct fid_ep *api, uint64_t flags)
{
    return (flags & (TX_FLAGS | REFUSED_TX_FLAGS)) | endpoint_of(api)->tx.forced_flags;
}

#define ONE_IOV(data, length) (&(struct iovec){ (void *)(data), (length) })

static inline size_t iov_length(const struct iovec *iov, size_t count)
{
    size_t length = 0;

    for (size_t i = 0; i < count; i++)
        length += iov[i].iov_len;
    return length;
}

/* memcpy(), but an empty buffer may be null, and a word or two need no call. */
static inline void copy_bytes(void *to, const void *from, size_t length)
{
    const size_t word = sizeof(uint64_t);

    if (length >= word && length <= 2 * word) {
        memcpy(to, from, word);
        memcpy((char *)to + length - word, (const char *)from + length - word, word);
    } else if (length) {
        memcpy(to, from, length);
    }
}

/* ---- op.c ---- */

/* A record whose Weft event completes it. At most IOV_LIMIT buffers. Null if memory is short. */
struct op *op_new(struct endpoint *endpoint, const struct iovec *iov, size_t count, void *context,
                  uint64_t flags);
void op_free(struct op *op);

/* Writes the completion, and frees the record. */
void op_complete(struct op *op, int error);
void op_complete_all(struct op_list *list, int error);

/* The default `finish` of a record: op_complete(). */
void op_finish(struct pending *pending, struct peer *peer, int error);

/* Names the first `length` bytes of the record's buffers, and returns the number of buffers. */
uint32_t op_buffers(const struct op *op, size_t length, weft_buffer *buffers);

/* The record in the peer's `awaiting` list with this id and one of these flags, or null. */
struct op *op_find_awaiting(const struct peer *peer, uint64_t id, uint64_t flags);

/* Counts an operation, and queues its completion if it failed or has FI_COMPLETION. */
void report_completion(struct endpoint *endpoint, struct completion *completion);

/* Refuses too many buffers, and an inject that is too long. */
int check_buffers(const struct iovec *iov, size_t count, uint64_t flags);

/* ---- lane.c ---- */

void lane_init(struct lane *lane, struct peer *peer);
int lane_open(struct lane *lane);
void lane_set_established(struct lane *lane, bool is_established);
void lane_close(struct lane *lane);

/* The connection, if a post would go straight to Weft. Needs no lock, but may then be stale. */
static inline weft_conn *lane_clear_conn(const struct lane *lane)
{
    return atomic_load_explicit(&lane->clear_conn, memory_order_acquire);
}

/* Posts for the program, on the ordered lane. May return -FI_EAGAIN. */
int lane_post(struct peer *peer, const weft_op *op);

/* lane_post() of a copied message that starts with `control`. `op` then awaits the answer. */
int lane_post_question(struct peer *peer, struct op *op, struct control *control, size_t length);

/* Posts what cannot be retried. If memory is short, `op` finishes with an error. */
void lane_force(struct lane *lane, const weft_op *op);

/* lane_force() of a copied message that needs no event. */
void lane_force_copy(struct lane *lane, const void *data, size_t length);

struct lane *reply_lane(struct peer *peer);
void lane_flush(struct lane *lane);
void lane_fail_deferred(struct lane *lane, int error);

/* ---- peer.c ---- */

struct peer *peer_find(struct endpoint *endpoint, name_t name);

/* Finds or makes the record. Null if memory is short. */
struct peer *peer_get(struct endpoint *endpoint, name_t name);

void peer_set_died(struct peer *peer, bool has_died);

/* Starts to connect a lane. `data` is the program's, for a connected endpoint. */
int peer_dial(struct lane *lane, enum purpose purpose, const void *data, size_t length);

int peer_resolve_slow(struct endpoint *endpoint, fi_addr_t address, struct peer **peer);

/* Null unless the address is in the cache. Only the program's calls change the cache. */
static inline struct peer *peer_from_cache(const struct endpoint *endpoint, fi_addr_t address)
{
    if (UNLIKELY(address >= endpoint->cached_addresses))
        return NULL;
    struct peer *peer = endpoint->peers_by_address[address];
    return LIKELY(peer && peer->name == endpoint->av->names[address]) ? peer : NULL;
}

/* Finds the destination of a transmit call, and dials it if it is idle. */
static inline int peer_resolve(struct endpoint *endpoint, fi_addr_t address, struct peer **peer)
{
    *peer = peer_from_cache(endpoint, address);
    return *peer && (*peer)->state != PEER_IDLE ? 0 : peer_resolve_slow(endpoint, address, peer);
}

void peers_free(struct endpoint *endpoint);

/* ---- The data path ----
 *
 * Each place_* function handles one kind of incoming message, and returns as a place function does.
 */

/* Drops the whole message. `pending`, unless null, finishes at its event. */
static inline int place_nowhere(weft_placement *placement, struct pending *pending)
{
    placement->buffers[0] = (weft_buffer){ .length = placement->length };
    placement->id = (uintptr_t)pending;
    return 1;
}

/* Leaves the message in Weft, and so stalls its lane, until match_resume(). */
static inline int place_later(struct endpoint *endpoint)
{
    endpoint->is_stalled = true;
    return WEFT_E_AGAIN;
}

/* send.c */
void send_fill_tables(struct fi_ops_msg *msg, struct fi_ops_tagged *tagged);
void send_report_lost(struct pending *pending, struct peer *peer, int error);
int place_pull(struct peer *peer, weft_placement *placement);

/* match.c */
int place_message(struct peer *peer, weft_placement *placement);
int place_payload(struct peer *peer, weft_placement *placement);
bool match_short_message(struct peer *peer, const weft_placement *placement);

/* Drops `skip` bytes, and puts the rest in the record's buffers as far as it fits. */
int place_in_op(struct op *op, size_t skip, weft_placement *placement);

static inline struct match_queue *match_queue_for(struct endpoint *endpoint, bool is_tagged)
{
    return is_tagged ? &endpoint->tagged : &endpoint->untagged;
}

/* The oldest unexpected message that the receive matches. */
struct message *match_find_message(const struct op *receive);

/* Gives a message, which is on no list, to a receive, which is on none either. */
void match_deliver(struct message *message, struct op *receive);

/* Matches a new receive with unexpected messages, or else appends it to the posted list. */
void match_post(struct op *receive);

/* Removes a posted receive, and completes it with the error. */
void match_withdraw(struct op *receive, int error);

/* Lets stalled and throttled peers go on, if a receive or free memory now allows it. */
void match_resume(struct endpoint *endpoint);

/* Voids the offers of a peer whose connections ended. If it died, fails the receives from it. */
void match_forget_peer(struct peer *peer, int error);

void match_clear(struct endpoint *endpoint);

/* receive.c */
void receive_fill_tables(struct fi_ops_msg *msg, struct fi_ops_tagged *tagged);
ssize_t receive_cancel(struct fid *fid, void *context);

/* rma.c */
extern struct fi_ops_rma rma_ops;
int place_written(struct peer *peer, weft_placement *placement);

/* atomic.c */
extern struct fi_ops_atomic atomic_ops;
int atomic_query(struct fid_domain *api, enum fi_datatype datatype, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags);
int place_atomic(struct peer *peer, weft_placement *placement);
int place_result(struct peer *peer, weft_placement *placement);

/* inbound.c */
int inbound_place(weft_placement *placement, void *user);

/* ---- passive.c ---- */

int passive_open(struct fid_fabric *api, struct fi_info *info, struct fid_pep **result,
                 void *context);

/* Listens at `*name`, and fills in the port. Requests will have `owner` as their `user`. */
int listen_at(struct fabric *fabric, name_t *name, struct fid *owner, weft_listener **listener);

name_t passive_name(struct fid *fid);

/* Reports a request to the program, or rejects it. */
void passive_on_request(struct fid *owner, const weft_event *event);

/* Takes the request out of the handle of an FI_CONNREQ, and frees the handle. */
weft_request *passive_take_request(struct fid *handle);

/* Copies the value of an option out, as fi_getopt() does. */
static inline int size_copy_out(size_t option, void *value, size_t *length)
{
    bool fits = *length >= sizeof option;

    *length = sizeof option;
    if (fits)
        memcpy(value, &option, sizeof option);
    return fits ? 0 : -FI_ETOOSMALL;
}

int get_cm_option(struct fid *fid, int level, int name, void *value, size_t *length);

/* ---- setup.c ---- */

void setup_on_event(const weft_event *event, void *user);

/* Accepts a request on a lane, or rejects it if that fails. `data` is private data for the peer. */
int setup_accept(struct lane *lane, weft_request *request, const void *data, size_t length);

/* Starts an orderly close of the peer's connections, once its deferred operations are posted. */
void setup_disconnect(struct peer *peer);

/* ---- endpoint.c ---- */

int endpoint_open(struct fid_domain *api, struct fi_info *info, struct fid_ep **result,
                  void *context);

/* Fills the tables that sends and receives share. Called once, when the provider is loaded. */
void endpoint_fill_tables(void);

#endif
