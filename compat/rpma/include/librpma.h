/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The librpma 1.3 API, as Weft implements it.
 *
 * Functions return 0 or an RPMA_E_* code. A null argument gives RPMA_E_INVAL unless a comment
 * allows it. A function that frees an object takes the address of its pointer, clears the pointer,
 * and succeeds if it was null already. Every function is thread-safe.
 *
 * File descriptors belong to the library: poll them, but do not read or close them. With O_NONBLOCK
 * set on a descriptor, the function that takes its events returns at once if there is no event.
 */
#ifndef LIBRPMA_H
#define LIBRPMA_H 1

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rpma_conn;
struct rpma_conn_cfg;
struct rpma_conn_req;
struct rpma_cq;
struct rpma_ep;
struct rpma_mr_local;
struct rpma_mr_remote;
struct rpma_peer;
struct rpma_peer_cfg;
struct rpma_srq;
struct rpma_srq_cfg;

/* ---- Errors ---- */

#define RPMA_E_UNKNOWN (-100000)
#define RPMA_E_NOSUPP (-100001)
#define RPMA_E_PROVIDER (-100002) /* the log has the cause */
#define RPMA_E_NOMEM (-100003)
#define RPMA_E_INVAL (-100004)
#define RPMA_E_NO_COMPLETION (-100005)
#define RPMA_E_NO_EVENT (-100006)
#define RPMA_E_AGAIN (-100007)
#define RPMA_E_SHARED_CHANNEL (-100008)
#define RPMA_E_NOT_SHARED_CHNL (-100009)

const char *rpma_err_2str(int ret);

/* ---- Peers ---- */

enum rpma_util_ibv_context_type {
    RPMA_UTIL_IBV_CONTEXT_LOCAL, /* the address is one of this host's */
    RPMA_UTIL_IBV_CONTEXT_REMOTE /* this host has a route to the address */
};

/* Gives a context for rpma_peer_new(). It is a stand-in for a real device's; never close it. */
int rpma_utils_get_ibv_context(const char *addr, enum rpma_util_ibv_context_type type,
                               struct ibv_context **ibv_ctx_ptr);

/* Gives 1 for a stand-in context. For a context that the program opened, queries the device. */
int rpma_utils_ibv_context_is_odp_capable(struct ibv_context *ibv_ctx, int *is_odp_capable);

/*
 * A peer owns regions, endpoints and connections, and has a thread that serves remote access. A
 * context from ibv_open_device() selects the RDMA device, in place of WEFT_DEVICE. A context from
 * rpma_utils_get_ibv_context() selects the device of its address, unless WEFT_DEVICE is set.
 */
int rpma_peer_new(struct ibv_context *ibv_ctx, struct rpma_peer **peer_ptr);

/* RPMA_E_PROVIDER if regions, connections or shared receive queues remain; they keep working. */
int rpma_peer_delete(struct rpma_peer **peer_ptr);

/*
 * A peer configuration tells initiators whether a target supports direct write to pmem. The default
 * is that it does not.
 */
int rpma_peer_cfg_new(struct rpma_peer_cfg **pcfg_ptr);
int rpma_peer_cfg_delete(struct rpma_peer_cfg **pcfg_ptr);
int rpma_peer_cfg_set_direct_write_to_pmem(struct rpma_peer_cfg *pcfg, bool supported);
int rpma_peer_cfg_get_direct_write_to_pmem(const struct rpma_peer_cfg *pcfg, bool *supported);
int rpma_peer_cfg_get_descriptor_size(const struct rpma_peer_cfg *pcfg, size_t *desc_size);
int rpma_peer_cfg_get_descriptor(const struct rpma_peer_cfg *pcfg, void *desc);
int rpma_peer_cfg_from_descriptor(const void *desc, size_t desc_size,
                                  struct rpma_peer_cfg **pcfg_ptr);

/* ---- Regions ---- */

#define RPMA_MR_USAGE_READ_SRC (1 << 0)
#define RPMA_MR_USAGE_READ_DST (1 << 1)
#define RPMA_MR_USAGE_WRITE_SRC (1 << 2)
#define RPMA_MR_USAGE_WRITE_DST (1 << 3)
#define RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY (1 << 4)
#define RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT (1 << 5)
#define RPMA_MR_USAGE_SEND (1 << 6)
#define RPMA_MR_USAGE_RECV (1 << 7)

/* `usage` is one or more RPMA_MR_USAGE_* bits. The memory must stay mapped while registered. */
int rpma_mr_reg(struct rpma_peer *peer, void *ptr, size_t size, int usage,
                struct rpma_mr_local **mr_ptr);

/* Once this returns, no operation of either side touches the memory. */
int rpma_mr_dereg(struct rpma_mr_local **mr_ptr);

int rpma_mr_get_ptr(const struct rpma_mr_local *mr, void **ptr);
int rpma_mr_get_size(const struct rpma_mr_local *mr, size_t *size);

/* Checks the range; the advice itself has no effect. */
int rpma_mr_advise(struct rpma_mr_local *mr, size_t offset, size_t len, int advice, uint32_t flags);

/* A descriptor is a region's address, size and key, serialised for sending to the other side. */
int rpma_mr_get_descriptor_size(const struct rpma_mr_local *mr, size_t *desc_size);
int rpma_mr_get_descriptor(const struct rpma_mr_local *mr, void *desc);
int rpma_mr_remote_from_descriptor(const void *desc, size_t desc_size,
                                   struct rpma_mr_remote **mr_ptr);
int rpma_mr_remote_delete(struct rpma_mr_remote **mr_ptr);
int rpma_mr_remote_get_size(const struct rpma_mr_remote *mr, size_t *size);

/* Gives the region's RPMA_MR_USAGE_FLUSH_TYPE_* bits. */
int rpma_mr_remote_get_flush_type(const struct rpma_mr_remote *mr, int *flush_type);

/* ---- Shared receive queues ---- */

/* Both sizes default to 20. With an `rcq_size` of 0, receives complete on their connection. */
int rpma_srq_cfg_new(struct rpma_srq_cfg **cfg_ptr);
int rpma_srq_cfg_delete(struct rpma_srq_cfg **cfg_ptr);
int rpma_srq_cfg_set_rq_size(struct rpma_srq_cfg *cfg, uint32_t rq_size);
int rpma_srq_cfg_get_rq_size(const struct rpma_srq_cfg *cfg, uint32_t *rq_size);
int rpma_srq_cfg_set_rcq_size(struct rpma_srq_cfg *cfg, uint32_t rcq_size);
int rpma_srq_cfg_get_rcq_size(const struct rpma_srq_cfg *cfg, uint32_t *rcq_size);

/* A null `cfg` means the defaults. */
int rpma_srq_new(struct rpma_peer *peer, struct rpma_srq_cfg *cfg, struct rpma_srq **srq_ptr);

/* RPMA_E_PROVIDER if connections still use the queue; they keep working. */
int rpma_srq_delete(struct rpma_srq **srq_ptr);

/* Gives null if the queue has no completion queue of its own. */
int rpma_srq_get_rcq(const struct rpma_srq *srq, struct rpma_cq **rcq_ptr);

/* As rpma_recv(), for a message on any connection that uses the queue. */
int rpma_srq_recv(struct rpma_srq *srq, struct rpma_mr_local *dst, size_t offset, size_t len,
                  const void *op_context);

/* ---- Connection settings ---- */

#define RPMA_DEFAULT_TIMEOUT_MS 1000

/* Queue sizes are minimums, and default to 10. */
int rpma_conn_cfg_new(struct rpma_conn_cfg **cfg_ptr);
int rpma_conn_cfg_delete(struct rpma_conn_cfg **cfg_ptr);
int rpma_conn_cfg_set_sq_size(struct rpma_conn_cfg *cfg, uint32_t sq_size);
int rpma_conn_cfg_get_sq_size(const struct rpma_conn_cfg *cfg, uint32_t *sq_size);
int rpma_conn_cfg_set_rq_size(struct rpma_conn_cfg *cfg, uint32_t rq_size);
int rpma_conn_cfg_get_rq_size(const struct rpma_conn_cfg *cfg, uint32_t *rq_size);
int rpma_conn_cfg_set_cq_size(struct rpma_conn_cfg *cfg, uint32_t cq_size);
int rpma_conn_cfg_get_cq_size(const struct rpma_conn_cfg *cfg, uint32_t *cq_size);

/* Anything but the default, 0, gives receives a completion queue of their own. */
int rpma_conn_cfg_set_rcq_size(struct rpma_conn_cfg *cfg, uint32_t rcq_size);
int rpma_conn_cfg_get_rcq_size(const struct rpma_conn_cfg *cfg, uint32_t *rcq_size);

/* If shared, rpma_conn_wait() waits on both completion queues, in place of rpma_cq_wait(). */
int rpma_conn_cfg_set_compl_channel(struct rpma_conn_cfg *cfg, bool shared);
int rpma_conn_cfg_get_compl_channel(const struct rpma_conn_cfg *cfg, bool *shared);

int rpma_conn_cfg_set_srq(struct rpma_conn_cfg *cfg, struct rpma_srq *srq);
int rpma_conn_cfg_get_srq(const struct rpma_conn_cfg *cfg, struct rpma_srq **srq);

/* How long a connection request waits for the other side. Less than a minute counts as a minute. */
int rpma_conn_cfg_set_timeout(struct rpma_conn_cfg *cfg, int timeout_ms);
int rpma_conn_cfg_get_timeout(const struct rpma_conn_cfg *cfg, int *timeout_ms);

/* ---- Making connections ---- */

/*
 * Received private data stay valid as long as their connection. Over verbs they are padded with
 * zeroes, which `len` includes. Over other transports, `ptr` is null if no data were sent.
 */
struct rpma_conn_private_data {
    void *ptr;
    uint8_t len;
};

int rpma_ep_listen(struct rpma_peer *peer, const char *addr, const char *port,
                   struct rpma_ep **ep_ptr);

/* Rejects the requests that have not been taken. Connections live on. */
int rpma_ep_shutdown(struct rpma_ep **ep_ptr);

/*
 * Waits for an incoming request; gives RPMA_E_NO_EVENT instead if the descriptor is non-blocking. A
 * null `cfg` means the defaults.
 */
int rpma_ep_next_conn_req(struct rpma_ep *ep, const struct rpma_conn_cfg *cfg,
                          struct rpma_conn_req **req_ptr);
int rpma_ep_get_fd(const struct rpma_ep *ep, int *fd);

/* Prepares an outgoing request. A null `cfg` means the defaults. */
int rpma_conn_req_new(struct rpma_peer *peer, const char *addr, const char *port,
                      const struct rpma_conn_cfg *cfg, struct rpma_conn_req **req_ptr);

/* Rejects the request, if it is an incoming one. */
int rpma_conn_req_delete(struct rpma_conn_req **req_ptr);

int rpma_conn_req_get_private_data(const struct rpma_conn_req *req,
                                   struct rpma_conn_private_data *pdata);

/* Posts a receive before the connection exists. */
int rpma_conn_req_recv(struct rpma_conn_req *req, struct rpma_mr_local *dst, size_t offset,
                       size_t len, const void *op_context);

/*
 * Sends or accepts the request, and frees it even on failure. The outcome is the connection's first
 * event. `pdata` may be null, but not empty.
 */
int rpma_conn_req_connect(struct rpma_conn_req **req_ptr,
                          const struct rpma_conn_private_data *pdata, struct rpma_conn **conn_ptr);

/* ---- Connections ---- */

enum rpma_conn_event {
    RPMA_CONN_UNDEFINED = -1,
    RPMA_CONN_ESTABLISHED,
    RPMA_CONN_CLOSED,     /* either side disconnected, the other died, or an operation failed */
    RPMA_CONN_LOST,       /* the two sides could not set the connection up */
    RPMA_CONN_REJECTED,   /* nobody listens, or the request was deleted */
    RPMA_CONN_UNREACHABLE /* no answer came */
};

const char *rpma_utils_conn_event_2str(enum rpma_conn_event conn_event);

/* Waits for an event; gives RPMA_E_NO_EVENT instead if the descriptor is non-blocking. */
int rpma_conn_next_event(struct rpma_conn *conn, enum rpma_conn_event *event);
int rpma_conn_get_event_fd(const struct rpma_conn *conn, int *fd);

int rpma_conn_get_private_data(const struct rpma_conn *conn, struct rpma_conn_private_data *pdata);

/* The `qp_num` of the connection's completions. */
int rpma_conn_get_qp_num(const struct rpma_conn *conn, uint32_t *qp_num);

/* Before a persistent flush, apply a peer configuration that has direct write to pmem. */
int rpma_conn_apply_remote_peer_cfg(struct rpma_conn *conn, const struct rpma_peer_cfg *pcfg);

/* Closes after posted sends have arrived. Unused receives complete with IBV_WC_WR_FLUSH_ERR. */
int rpma_conn_disconnect(struct rpma_conn *conn);

/* If a disconnect is in progress, waits for it to finish first. */
int rpma_conn_delete(struct rpma_conn **conn_ptr);

/* ---- Operations ---- */

/*
 * `flags` is one of these two, and `op_context` comes back as the completion's `wr_id`. Bounds and
 * rights are checked later, so a violation shows as a failed completion. For an empty read, write,
 * send or receive, pass null regions with zero offsets and length.
 */
#define RPMA_F_COMPLETION_ON_ERROR (1 << 0)
#define RPMA_F_COMPLETION_ALWAYS (1 << 1 | RPMA_F_COMPLETION_ON_ERROR)

int rpma_read(struct rpma_conn *conn, struct rpma_mr_local *dst, size_t dst_offset,
              const struct rpma_mr_remote *src, size_t src_offset, size_t len, int flags,
              const void *op_context);

int rpma_write(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
               const struct rpma_mr_local *src, size_t src_offset, size_t len, int flags,
               const void *op_context);

/* Also consumes a receive at the target, whose `imm_data` is `imm` in network byte order. */
int rpma_write_with_imm(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
                        const struct rpma_mr_local *src, size_t src_offset, size_t len, int flags,
                        uint32_t imm, const void *op_context);

#define RPMA_ATOMIC_WRITE_ALIGNMENT 8

/* Copies `src` now, and stores it after earlier reads and flushes. Completes as a write. */
int rpma_atomic_write(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset,
                      const char src[8], int flags, const void *op_context);

enum rpma_flush_type {
    RPMA_FLUSH_TYPE_PERSISTENT, /* to the target's storage */
    RPMA_FLUSH_TYPE_VISIBILITY, /* to the target's memory */
};

/*
 * Covers all earlier writes of the connection, whatever `len` is, and completes as a read.
 * RPMA_E_NOSUPP unless the region was registered for that type of flush.
 */
int rpma_flush(struct rpma_conn *conn, struct rpma_mr_remote *dst, size_t dst_offset, size_t len,
               enum rpma_flush_type type, int flags, const void *op_context);

/* A message waits for as long as the other side has no receive posted. */
int rpma_send(struct rpma_conn *conn, const struct rpma_mr_local *src, size_t offset, size_t len,
              int flags, const void *op_context);
int rpma_send_with_imm(struct rpma_conn *conn, const struct rpma_mr_local *src, size_t offset,
                       size_t len, int flags, uint32_t imm, const void *op_context);

int rpma_recv(struct rpma_conn *conn, struct rpma_mr_local *dst, size_t offset, size_t len,
              const void *op_context);

/* ---- Completions ---- */

int rpma_conn_get_cq(const struct rpma_conn *conn, struct rpma_cq **cq_ptr);

/* Gives null if the connection has no separate completion queue for receives. */
int rpma_conn_get_rcq(const struct rpma_conn *conn, struct rpma_cq **rcq_ptr);

/*
 * Takes up to `num_entries` completions, or gives RPMA_E_NO_COMPLETION; never blocks.
 * `num_entries_got` may be null when asking for one.
 */
int rpma_cq_get_wc(struct rpma_cq *cq, int num_entries, struct ibv_wc *wc, int *num_entries_got);

/*
 * Waits for a completion event. Gives RPMA_E_NO_COMPLETION if the wait fails, or if the descriptor
 * is non-blocking and has no event. One event can stand for several completions, including ones
 * already taken, so drain the queue after each wait. RPMA_E_SHARED_CHANNEL if the connection's
 * channel is shared.
 */
int rpma_cq_wait(struct rpma_cq *cq);
int rpma_cq_get_fd(const struct rpma_cq *cq, int *fd);

#define RPMA_W_WAIT_FOR_COMPLETION (1)

/*
 * As rpma_cq_wait(), on both queues of a connection. `flags` is ignored, and `is_rcq` may be null.
 * Both functions give RPMA_E_NOT_SHARED_CHNL unless the connection's channel is shared.
 */
int rpma_conn_wait(struct rpma_conn *conn, int flags, struct rpma_cq **cq, bool *is_rcq);
int rpma_conn_get_compl_fd(const struct rpma_conn *conn, int *fd);

/* ---- Logging ---- */

enum rpma_log_level {
    RPMA_LOG_DISABLED = -1,
    RPMA_LOG_LEVEL_FATAL,
    RPMA_LOG_LEVEL_ERROR,
    RPMA_LOG_LEVEL_WARNING,
    RPMA_LOG_LEVEL_NOTICE,
    RPMA_LOG_LEVEL_INFO,
    RPMA_LOG_LEVEL_DEBUG,
};

enum rpma_log_threshold {
    RPMA_LOG_THRESHOLD,     /* what reaches the log function; default RPMA_LOG_LEVEL_WARNING */
    RPMA_LOG_THRESHOLD_AUX, /* what the default function copies to stderr; default nothing */
    RPMA_LOG_THRESHOLD_MAX
};

int rpma_log_set_threshold(enum rpma_log_threshold threshold, enum rpma_log_level level);
int rpma_log_get_threshold(enum rpma_log_threshold threshold, enum rpma_log_level *level);

/* Takes a printf format. Runs on the thread whose call logs the message. */
typedef void rpma_log_function(enum rpma_log_level level, const char *file_name, const int line_no,
                               const char *function_name, const char *message_format, ...);

#define RPMA_LOG_USE_DEFAULT_FUNCTION (NULL) /* logs to syslog */

int rpma_log_set_function(rpma_log_function *log_function);

#ifdef __cplusplus
}
#endif

#endif
