/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The pscom 6.0 API (ABI 5.0), as Weft implements it.
 *
 * Requests complete, and callbacks run, only inside calls to the library. After pscom_init_thread()
 * any thread may call. recv_accept and default_recv then run under the library's lock, and may call
 * nothing but pscom_request_create() and pscom_request_free(); without threads they may also post
 * and cancel requests. All other callbacks may make any call. Callbacks run in order: when a
 * callback posts a request, no callback that was already queued runs inside that call.
 *
 * An invalid request is refused, and completes with ERROR. If no socket has a con_error, the
 * request's connection ends too, or the process is aborted where the program might miss the error.
 *
 * A program can give types to the user fields at the ends of the structs by defining these macros
 * before it includes this file: PSCOM_XHEADER_USER_TYPE, PSCOM_XHEADER_RMA_<operation>_USER_TYPE,
 * PSCOM_SOCKET_USERDATA_TYPE and PSCOM_CONNECTION_USERDATA_TYPE.
 */
#ifndef _PSCOM_H_
#define _PSCOM_H_

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct in_addr;
struct sockaddr_in;

/* ---- Versions and features ---- */

#define PSCOM_ABI_CUDA_SUPPORT 0
#define PSCOM_ABI_VERSION_MAJOR 5
#define PSCOM_ABI_VERSION_MINOR 0

#define PSCOM_ABI_VERSION_CUDA_BITS 1
#define PSCOM_ABI_VERSION_MAJOR_BITS 7
#define PSCOM_ABI_VERSION_MINOR_BITS 8
#define PSCOM_ABI_VERSION_CUDA_SHIFT 15
#define PSCOM_ABI_VERSION_MAJOR_SHIFT 8

#define PSCOM_BIT_MASK(bits) ((bits) < 64 ? (1 << (bits)) - 1 : ~0)
#define PSCOM_VERSION_BUILD(cuda, major, minor) (0x8000 * (cuda) + 0x100 * (major) + (minor))
#define PSCOM_VERSION_SPLIT(version, cuda, major, minor)                                           \
    ((cuda) = (version) / 0x8000 % 2, (major) = (version) / 0x100 % 0x80,                          \
     (minor) = (version) % 0x100);
#define PSCOM_VERSION                                                                              \
    PSCOM_VERSION_BUILD(PSCOM_ABI_CUDA_SUPPORT, PSCOM_ABI_VERSION_MAJOR, PSCOM_ABI_VERSION_MINOR)

#define PSCOM_HAS_LISTEN_SUSPEND_RESUME 1
#define PSCOM_HAS_TWO_SIDED_RMA

/* ---- Constants ---- */

#define PSCOM_ANYPORT (-1)
#define PSCOM_LISTEN_FD0 0 /* not supported */
#define PSCOM_RANK_UNDEFINED (-1)
#define PSCOM_DATA_LEN_MASK 0xffffffffff /* also the length of the longest message */

typedef enum PSCOM_err {
    PSCOM_SUCCESS = 0,
    PSCOM_ERR_STDERROR = -1, /* errno has the cause */
    PSCOM_ERR_INVALID = -2,
    PSCOM_ERR_ALREADY = -3,
    PSCOM_NOT_IMPLEMENTED = -4,
    PSCOM_ERR_EOF = -5,
    PSCOM_ERR_IOERROR = -6,
    PSCOM_ERR_UNSUPPORTED_VERSION = -7,
    PSCOM_ERR_CONNECTION_REFUSED = -8,
} pscom_err_t;

typedef enum PSCOM_con_state {
    PSCOM_CON_STATE_NO_RW = 0x0,
    PSCOM_CON_STATE_R = 0x1,
    PSCOM_CON_STATE_W = 0x2,
    PSCOM_CON_STATE_RW = 0x3,
    PSCOM_CON_STATE_CLOSED = 0x4,
    PSCOM_CON_STATE_CONNECTING = 0x8,
    PSCOM_CON_STATE_ACCEPTING = 0x10,
    PSCOM_CON_STATE_CLOSING = 0x20,
    PSCOM_CON_STATE_SUSPENDING = 0x40,
    PSCOM_CON_STATE_SUSPEND_SENT = 0xc0,
    PSCOM_CON_STATE_SUSPEND_RECEIVED = 0x140,
    PSCOM_CON_STATE_SUSPENDED = 0x1c0,
    PSCOM_CON_STATE_CONNECTING_ONDEMAND = 0x208,
    PSCOM_CON_STATE_ACCEPTING_ONDEMAND = 0x210,
    PSCOM_CON_STATE_CLOSE_WAIT = 0x400,
} pscom_con_state_t;

/* The drop-in reports NONE, LOOP or ONDEMAND, or its transport as TCP, SHM, OPENIB or UCP. */
typedef enum PSCOM_con_type {
    PSCOM_CON_TYPE_NONE = 0,
    PSCOM_CON_TYPE_LOOP = 1,
    PSCOM_CON_TYPE_TCP = 2,
    PSCOM_CON_TYPE_SHM = 3,
    PSCOM_CON_TYPE_P4S = 4,
    PSCOM_CON_TYPE_GM = 5,
    PSCOM_CON_TYPE_MVAPI = 6,
    PSCOM_CON_TYPE_OPENIB = 7,
    PSCOM_CON_TYPE_ELAN = 8,
    PSCOM_CON_TYPE_DAPL = 9,
    PSCOM_CON_TYPE_ONDEMAND = 10,
    PSCOM_CON_TYPE_OFED = 11,
    PSCOM_CON_TYPE_EXTOLL = 12,
    PSCOM_CON_TYPE_PSM = 13,
    PSCOM_CON_TYPE_VELO = 14,
    PSCOM_CON_TYPE_CBC = 15,
    PSCOM_CON_TYPE_MXM = 16,
    PSCOM_CON_TYPE_SUSPENDED = 17,
    PSCOM_CON_TYPE_UCP = 18,
    PSCOM_CON_TYPE_GW = 19,
    PSCOM_CON_TYPE_PORTALS = 20,
    PSCOM_CON_TYPE_COUNT
} pscom_con_type_t;

typedef enum PSCOM_connect_flags {
    PSCOM_CON_FLAG_DIRECT = 1,
    PSCOM_CON_FLAG_ONDEMAND = 2,
} pscom_connect_flags_t;

typedef enum PSCOM_socket_flags {
    PSCOM_SOCK_FLAG_INTRA_JOB = 1,
    PSCOM_SOCK_FLAG_INTER_JOB = 2,
} pscom_socket_flags_t;

typedef enum PSCOM_op {
    PSCOM_OP_READ = 1,
    PSCOM_OP_WRITE = 2,
    PSCOM_OP_CONNECT = 3,
    PSCOM_OP_RW = 4,
} pscom_op_t;

typedef enum PSCOM_rma_op {
    PSCOM_RMA_PUT,
    PSCOM_RMA_GET,
    PSCOM_RMA_ACCUMULATE,
    PSCOM_RMA_GET_ACCUMULATE,
    PSCOM_RMA_FETCH_AND_OP,
    PSCOM_RMA_COMPARE_AND_SWAP,
    PSCOM_RMA_OP_COUNT
} pscom_rma_op_t;

typedef unsigned int pscom_req_state_t;

#define PSCOM_REQ_STATE_SEND_REQUEST 0x1
#define PSCOM_REQ_STATE_RECV_REQUEST 0x2
#define PSCOM_REQ_STATE_GRECV_REQUEST 0x4
#define PSCOM_REQ_STATE_POSTED 0x8
#define PSCOM_REQ_STATE_IO_STARTED 0x10 /* too late to cancel */
#define PSCOM_REQ_STATE_IO_DONE 0x20
#define PSCOM_REQ_STATE_ERROR 0x40
#define PSCOM_REQ_STATE_CANCELED 0x80
#define PSCOM_REQ_STATE_TRUNCATED 0x100
#define PSCOM_REQ_STATE_DONE 0x200 /* the program may reuse or free the request */
#define PSCOM_REQ_STATE_RMA_READ_REQUEST 0x400
#define PSCOM_REQ_STATE_RMA_WRITE_REQUEST 0x800
#define PSCOM_REQ_STATE_PASSIVE_SIDE 0x1000
#define PSCOM_REQ_STATE_RENDEZVOUS_REQUEST 0x2000
#define PSCOM_REQ_STATE_GRECV_MERGED 0x4000

/* ---- Headers of messages ---- */

/* The library fills in `common`; `user` is for the program's target callback. */
typedef struct PSCOM_rma_put_data {
    void *dest;
    void *memh;
} pscom_rma_put_data_t;

typedef struct PSCOM_rma_get_data {
    void *id;
    void *src;
    uint64_t src_len;
    void *memh;
} pscom_rma_get_data_t;

typedef struct PSCOM_xheader_rma_put {
    pscom_rma_put_data_t common;
#ifndef PSCOM_XHEADER_RMA_PUT_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_RMA_PUT_USER_TYPE user;
#endif
} pscom_xheader_rma_put_t;

typedef struct PSCOM_xheader_rma_accumulate {
    pscom_rma_put_data_t common;
#ifndef PSCOM_XHEADER_RMA_ACCUMULATE_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_RMA_ACCUMULATE_USER_TYPE user;
#endif
} pscom_xheader_rma_accumulate_t;

typedef struct PSCOM_xheader_rma_get {
    pscom_rma_get_data_t common;
#ifndef PSCOM_XHEADER_RMA_GET_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_RMA_GET_USER_TYPE user;
#endif
} pscom_xheader_rma_get_t;

typedef struct PSCOM_xheader_rma_get_accumulate {
    pscom_rma_get_data_t common;
#ifndef PSCOM_XHEADER_RMA_GET_ACCUMULATE_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_RMA_GET_ACCUMULATE_USER_TYPE user;
#endif
} pscom_xheader_rma_get_accumulate_t;

typedef struct PSCOM_xheader_rma_fetch_op {
    pscom_rma_get_data_t common;
#ifndef PSCOM_XHEADER_RMA_FETCH_OP_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_RMA_FETCH_OP_USER_TYPE user;
#endif
} pscom_xheader_rma_fetch_op_t;

typedef struct PSCOM_xheader_rma_compare_swap {
    pscom_rma_get_data_t common;
#ifndef PSCOM_XHEADER_RMA_COMPARE_SWAP_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_RMA_COMPARE_SWAP_USER_TYPE user;
#endif
} pscom_xheader_rma_compare_swap_t;

typedef struct PSCOM_xheader_rma_write {
    void *dest;
} pscom_xheader_rma_write_t;

typedef struct PSCOM_xheader_rma_read {
    void *id;
    void *src;
    uint64_t src_len;
} pscom_xheader_rma_read_t;

/* The next three types are unused, and exist for source compatibility. */
typedef struct PSCOM_xheader_rma_get_answer {
    void *id;
    void *req;
} pscom_xheader_rma_get_answer_t;

typedef struct PSCOM_xheader_rma_read_answer {
    void *id;
} pscom_xheader_rma_read_answer_t;

typedef struct PSCOM_xheader_rendezvous_fin {
    void *id;
} pscom_xheader_rendezvous_fin_t;

typedef struct PSCOM_xheader_bcast {
    uint32_t group_id;
    uint32_t bcast_root;
    uint32_t bcast_arg1, bcast_arg2; /* reserved for the library */
    char user[0];
} pscom_xheader_bcast_t;

typedef union PSCOM_xheader {
    pscom_xheader_rma_read_t rma_read;
    pscom_xheader_rma_read_answer_t rma_read_answer;
    pscom_xheader_rma_write_t rma_write;
    pscom_xheader_rendezvous_fin_t ren_fin;
    pscom_xheader_rma_get_t rma_get;
    pscom_xheader_rma_get_answer_t rma_get_answer;
    pscom_xheader_rma_put_t rma_put;
    pscom_xheader_rma_accumulate_t rma_accumulate;
    pscom_xheader_rma_get_accumulate_t rma_get_accumulate;
    pscom_xheader_rma_fetch_op_t rma_fetch_op;
    pscom_xheader_rma_compare_swap_t rma_compare_swap;
    pscom_xheader_bcast_t bcast;
#ifndef PSCOM_XHEADER_USER_TYPE
    char user[0];
#else
    PSCOM_XHEADER_USER_TYPE user;
#endif
} pscom_xheader_t;

/* A message's header, with the lengths that the sender gave. */
typedef struct PSCOM_header_net {
    uint16_t xheader_len;
    uint8_t msg_type;
    uint64_t data_len : 40;
    pscom_xheader_t xheader[0];
} pscom_header_net_t;

/* ---- Objects. Only the library allocates them. ---- */

typedef struct PSCOM_socket pscom_socket_t;
typedef struct PSCOM_connection pscom_connection_t;
typedef struct PSCOM_request pscom_request_t;
typedef struct PSCOM_group pscom_group_t;
typedef struct PSCOM_memh *pscom_memh_t;
typedef struct PSCOM_rkey *pscom_rkey_t;

struct PSCOM_request {
    pscom_req_state_t state;
    size_t xheader_len, data_len; /* of a receive: buffer sizes; `header` has the sent lengths */
    void *data;
    pscom_connection_t *connection; /* null: receive from any connection of `socket` */
    pscom_socket_t *socket;         /* if also null: receive from any socket */
    struct PSCOM_request_rma {
        void *origin_addr;
        void *target_addr;
        void *compare_addr;
        void *result_addr;
        pscom_rkey_t rkey;
    } rma;
    struct PSCOM_request_ops {
        /* Returns nonzero to take the message; null takes any. May set `data` and `data_len`. */
        int (*recv_accept)(pscom_request_t *request, pscom_connection_t *connection,
                           pscom_header_net_t *header_net);
        /* Runs once DONE is set. It may free the request or post it again. */
        void (*io_done)(pscom_request_t *request);
    } ops;
    size_t user_size;
    struct PSCOM_req_user *user;
    size_t max_xheader_len;
    pscom_header_net_t header;
    pscom_xheader_t xheader;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 8
#define PSCOM_V_NONSTRING __attribute__((nonstring))
#else
#define PSCOM_V_NONSTRING
#endif

typedef struct PSCOM_con_info {
    union {
        struct {
            int32_t portno;
        } tcp;
        struct {
            uint64_t jobid;
            uint32_t remote_sockid;
        } rrcomm;
    };
    int node_id; /* the host's IPv4 address, in host order */
    int rank;
    void *id;
    char name[8] PSCOM_V_NONSTRING; /* eight characters leave no room for a NUL */
} pscom_con_info_t;

struct PSCOM_socket {
    struct PSCOM_socket_ops {
        void (*con_accept)(pscom_connection_t *new_connection);
        /* The connection has ended, but lives until pscom_close_connection(). */
        void (*con_error)(pscom_connection_t *connection, pscom_op_t operation, pscom_err_t error);
        /* Sees each message before the posted receives do, and may return a request for it. */
        pscom_request_t *(*default_recv)(pscom_connection_t *connection,
                                         pscom_header_net_t *header_net);
    } ops;
    int listen_portno; /* -1 before pscom_listen() */
    pscom_con_info_t local_con_info;
    size_t connection_userdata_size;
    size_t userdata_size;
#ifndef PSCOM_SOCKET_USERDATA_TYPE
    char userdata[0];
#else
    PSCOM_SOCKET_USERDATA_TYPE userdata;
#endif
};

struct PSCOM_connection {
    pscom_socket_t *socket;
    pscom_con_state_t state;
    pscom_con_type_t type;
    pscom_con_info_t remote_con_info;
    size_t userdata_size;
#ifndef PSCOM_CONNECTION_USERDATA_TYPE
    char userdata[0];
#else
    PSCOM_CONNECTION_USERDATA_TYPE userdata;
#endif
};

/* ---- Starting ---- */

/* Pass PSCOM_VERSION. Both may be called repeatedly. Process exit closes all sockets. */
pscom_err_t pscom_init(int pscom_version);
pscom_err_t pscom_init_thread(int pscom_version);

int pscom_get_nodeid(void);
int pscom_is_cuda_enabled(void);

/* ---- Sockets ---- */

/* Takes exactly one flag; only one socket at a time may be INTRA_JOB. Null on failure. */
pscom_socket_t *pscom_open_socket(size_t userdata_size, size_t connection_userdata_size,
                                  int local_rank, uint64_t socket_flags);

/* Closes the socket's connections, and waits for their sends. Null closes every socket. */
void pscom_close_socket(pscom_socket_t *socket);

void pscom_socket_set_name(pscom_socket_t *socket, const char *name);

/* Listens on all interfaces. PSCOM_ERR_ALREADY if the socket listens on another port. */
pscom_err_t pscom_listen(pscom_socket_t *socket, int portno);

/* Stopping and suspending keep the port. They delay DIRECT connections, but not ONDEMAND ones. */
void pscom_stop_listen(pscom_socket_t *socket);
void pscom_suspend_listen(pscom_socket_t *socket);
void pscom_resume_listen(pscom_socket_t *socket);

int pscom_get_portno(pscom_socket_t *socket);

/* Makes "a.b.c.d:port@name" for a peer's pscom_connect(). The socket must have a port. */
pscom_err_t pscom_socket_get_ep_str(pscom_socket_t *socket, char **ep_str);
void pscom_socket_free_ep_str(char *ep_str);

/* The types that the socket's future connections may have. Restoring frees the backup. */
void pscom_con_type_mask_all(pscom_socket_t *socket);
void pscom_con_type_mask_only(pscom_socket_t *socket, pscom_con_type_t con_type);
void pscom_con_type_mask_add(pscom_socket_t *socket, pscom_con_type_t con_type);
void pscom_con_type_mask_del(pscom_socket_t *socket, pscom_con_type_t con_type);
int pscom_con_type_mask_is_set(pscom_socket_t *socket, pscom_con_type_t con_type);
void *pscom_con_type_mask_backup(pscom_socket_t *socket);
void pscom_con_type_mask_restore(pscom_socket_t *socket, void *con_type_mask_backup);

/* ---- Connections ---- */

pscom_connection_t *pscom_open_connection(pscom_socket_t *socket);

/*
 * Connects to "host:port[@name]". Null, or the socket's own address, makes a loopback connection.
 * DIRECT waits until the peer accepts, and the peer gets con_accept. ONDEMAND needs a socket that
 * has a port, and returns at once: the peer makes the same call, the two ends are paired by their
 * sockets' names, and the first send connects them.
 */
pscom_err_t pscom_connect(pscom_connection_t *connection, const char *ep_str, int dest_rank,
                          uint64_t connection_flags);

/* Waits until all sends on the connection have completed. */
void pscom_flush(pscom_connection_t *connection);

/* Releases the connection. Posted sends go out; receives fail; unread messages are dropped. */
void pscom_close_connection(pscom_connection_t *connection);

/* The open connection after `con`, or the first if that is null. Null at the end. */
pscom_connection_t *pscom_get_next_connection(pscom_socket_t *socket, pscom_connection_t *con);

/* ---- Messages ---- */

/* A new request is DONE, and its xheader_len is max_xheader_len. Null if out of memory. */
pscom_request_t *pscom_request_create(size_t max_xheader_len, size_t user_size);
void pscom_request_free(pscom_request_t *request);

#define PSCOM_REQUEST_CREATE()                                                                     \
    pscom_request_create(sizeof(PSCOM_XHEADER_USER_TYPE), sizeof(struct PSCOM_req_user))

/* With a null `xheader`, the request keeps its current xheader. */
static inline pscom_request_t *pscom_req_prepare(pscom_request_t *req,
                                                 pscom_connection_t *connection, void *data,
                                                 size_t data_len, void *xheader, size_t xheader_len)
{
    assert(!xheader || xheader_len <= req->max_xheader_len);
    if (xheader)
        memcpy(&req->xheader, xheader, xheader_len);
    req->xheader_len = xheader_len;
    req->data_len = data_len;
    req->data = data;
    req->connection = connection;
    return req;
}

void pscom_post_send(pscom_request_t *request);
void pscom_post_recv(pscom_request_t *request);

/* Sends a copy, without waiting. */
void pscom_send(pscom_connection_t *connection, void *xheader, size_t xheader_len, void *data,
                size_t data_len);

/* Copies the xheader only; `data` is in use until `io_done` runs. */
void pscom_send_inplace(pscom_connection_t *connection, void *xheader, size_t xheader_len,
                        void *data, size_t data_len,
                        void (*io_done)(pscom_req_state_t state, void *priv), void *priv);

/* Waits for a message. PSCOM_ERR_IOERROR if none can come, or if it was too long. */
pscom_err_t pscom_recv(pscom_connection_t *connection, pscom_socket_t *socket, void *xheader,
                       size_t xheader_len, void *data, size_t data_len);

static inline pscom_err_t pscom_recv_from(pscom_connection_t *connection, void *xheader,
                                          size_t xheader_len, void *data, size_t data_len)
{
    return pscom_recv(connection, NULL, xheader, xheader_len, data, data_len);
}

static inline pscom_err_t pscom_recv_any(pscom_socket_t *socket, void *xheader, size_t xheader_len,
                                         void *data, size_t data_len)
{
    return pscom_recv(NULL, socket, xheader, xheader_len, data, data_len);
}

/*
 * Probes match as a receive does, but leave the message queued, and fill in only the headers and
 * `connection`. pscom_iprobe() returns 1 if a message matched; pscom_probe() waits for one.
 */
int pscom_iprobe(pscom_request_t *request);
void pscom_probe(pscom_request_t *request);

/* Return 1 if the request had not started and is now CANCELED, and 0 otherwise. */
int pscom_cancel(pscom_request_t *request);
int pscom_cancel_send(pscom_request_t *request);
int pscom_cancel_recv(pscom_request_t *request);

void pscom_wait(pscom_request_t *request);
void pscom_wait_all(pscom_request_t **requests); /* ends with a null pointer */

/* Makes progress without blocking. Returns 1 if anything happened. */
int pscom_test_any(void);

/* Makes progress, and may sleep if nothing has happened since this thread's last call. */
void pscom_wait_any(void);

static inline int pscom_req_state_is_done(pscom_req_state_t state)
{
    return (int)(state & PSCOM_REQ_STATE_DONE);
}

static inline int pscom_req_state_successful(pscom_req_state_t state)
{
    return pscom_req_state_is_done(state) && !(state & PSCOM_REQ_STATE_ERROR) &&
           !(state & PSCOM_REQ_STATE_CANCELED) && !(state & PSCOM_REQ_STATE_TRUNCATED);
}

/* Acquire: if another thread completed the request, the received data are then visible. */
static inline int pscom_req_is_done(pscom_request_t *req)
{
    return pscom_req_state_is_done(__atomic_load_n(&req->state, __ATOMIC_ACQUIRE));
}

static inline int pscom_req_successful(pscom_request_t *req)
{
    return pscom_req_state_successful(__atomic_load_n(&req->state, __ATOMIC_ACQUIRE));
}

/* ---- Remote memory. The target serves it while a receive is posted for the connection. ---- */

/* A null socket is the INTRA_JOB one. A region of length 0 opens all memory to its key. */
pscom_err_t pscom_mem_register(pscom_socket_t *socket, void *addr, size_t length,
                               pscom_memh_t *memh);
pscom_err_t pscom_mem_deregister(pscom_memh_t memh);

/* The callback sees the origin's xheader, and the operand in `data`. It must not keep `req`. */
void pscom_register_rma_callbacks(void (*target_callback)(pscom_request_t *req), pscom_memh_t memh,
                                  pscom_rma_op_t rma_op);

/* The owner packs a key and sends the bytes; the peer generates its rkey from them. */
pscom_err_t pscom_rkey_buffer_pack(void **rkeybuf, size_t *bufsize, pscom_memh_t memh);
void pscom_rkey_buffer_release(void *rkey_buffer);
pscom_err_t pscom_rkey_generate(pscom_connection_t *connection, void *rkeybuf, size_t bufsize,
                                pscom_rkey_t *rkey);
pscom_err_t pscom_rkey_destroy(pscom_rkey_t rkey);

/*
 * RMA operations use the request's `connection`, `data_len` and `rma`. A request without io_done is
 * freed when it completes. Arithmetic is left to the target's callback, which runs after the old
 * value has been read.
 *
 * A put or get outside the region only gets ERROR set: it is not freed, and no callback runs. If
 * such a request has an io_done, free or repost it within 2 s. Otherwise the library takes the
 * error to have been missed, and aborts unless a socket has a con_error.
 */
void pscom_post_rma_put(pscom_request_t *request);
void pscom_post_rma_get(pscom_request_t *request);
void pscom_post_rma_accumulate(pscom_request_t *request);
void pscom_post_rma_get_accumulate(pscom_request_t *request);
void pscom_post_rma_fetch_op(pscom_request_t *request);
void pscom_post_rma_compare_swap(pscom_request_t *request);

/*
 * Copy between `data` and the unchecked address in xheader.rma_write or xheader.rma_read. They end
 * with ERROR unless the target runs with PSP_RAW_RMA=1.
 */
void pscom_post_rma_write(pscom_request_t *request);
void pscom_post_rma_read(pscom_request_t *request);

/* ---- Groups ---- */

/* `connections` is in the order of the ranks, and is copied. The id is unique on its socket. */
pscom_group_t *pscom_group_open(pscom_socket_t *socket, uint32_t group_id, uint32_t my_grank,
                                uint32_t group_size, pscom_connection_t **connections);
void pscom_group_close(pscom_group_t *group);
pscom_group_t *pscom_group_find(pscom_socket_t *socket, uint32_t group_id);
uint32_t pscom_group_get_id(pscom_group_t *group);

void pscom_bcast(pscom_group_t *group, unsigned bcast_root, void *xheader, size_t xheader_len,
                 void *data, size_t data_len);

/* As pscom_bcast(), and also blocks. `socket` and xheader.bcast name the group and the root. */
void pscom_post_bcast(pscom_request_t *request);

void pscom_barrier(pscom_group_t *group);

/* ---- Texts. Each is valid until the thread next calls the same function. ---- */

const char *pscom_err_str(pscom_err_t error);
const char *pscom_op_str(pscom_op_t operation);
const char *pscom_req_state_str(pscom_req_state_t state);
const char *pscom_con_state_str(pscom_con_state_t state);
const char *pscom_con_type_str(pscom_con_type_t type);
const char *pscom_con_info_str(pscom_con_info_t *con_info);
const char *pscom_con_info_str2(pscom_con_info_t *con_info1, pscom_con_info_t *con_info2);
const char *pscom_con_str(pscom_connection_t *connection);
const char *pscom_dumpstr(const void *buf, size_t size);

void pscom_dump_connection(FILE *out, pscom_connection_t *connection);
void pscom_dump_reqstat(FILE *out);
void pscom_dump_info(FILE *out);

/* ---- Settings and helpers ---- */

void pscom_set_debug(int level);

/* getenv() and setenv(), unless the program puts its own functions here. */
extern char *(*pscom_env_get)(const char *name);
extern int (*pscom_env_set)(const char *name, const char *value, int overwrite);

/* Each leaves `*val` alone if the variable is unset. Strings are allocated; a dir ends in '/'. */
void pscom_env_get_int(int *val, const char *name);
void pscom_env_get_uint(unsigned int *val, const char *name);
void pscom_env_get_size_t(size_t *val, const char *name);
void pscom_env_get_str(char **val, const char *name);
void pscom_env_get_dir(char **val, const char *name);

/* Return `count`, or fewer bytes at the end of the file, or -1 on error. */
ssize_t pscom_readall(int fd, void *buf, size_t count);
ssize_t pscom_writeall(int fd, const void *buf, size_t count);

/* Results are in network order. They return -1 on failure. */
int pscom_atoport(const char *service, const char *proto);
int pscom_atoaddr(const char *address, struct in_addr *addr);
int pscom_ascii_to_sockaddr_in(const char *host, const char *port, const char *protocol,
                               struct sockaddr_in *addr);

static inline void pscom_memcpy(void *dst, const void *src, size_t len)
{
    memcpy(dst, src, len);
}

#define pscom_min(a, b) ((b) > (a) ? (a) : (b))
#define pscom_max(a, b) ((b) < (a) ? (a) : (b))

#ifdef __cplusplus
}
#endif

#endif
