/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The Common Communication Interface (CCI), ABI 2, as Weft provides it.
 *
 * Every function but cci_strerror() returns a cci_status_t, and CCI_EINVAL if a required argument
 * is null. All are thread-safe. The library owns every object that it returns, except the string
 * from CCI_OPT_ENDPT_URI.
 */
#ifndef CCI_H
#define CCI_H

#include "cci/public_config.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/types.h>
#include <sys/uio.h>

BEGIN_C_DECLS

#define CCI_ABI_VERSION 2
#define CCI_CONN_REQ_LEN (1024) /* the longest payload of a connection request */

#define CCI_FLAG_BLOCKING (1 << 0) /* wait for completion and return its status; no event */
#define CCI_FLAG_NO_COPY (1 << 1)  /* the caller leaves the buffer alone until the event */
#define CCI_FLAG_SILENT (1 << 3)   /* no event */
#define CCI_FLAG_READ (1 << 4)     /* RMA read; on registration, peers may read */
#define CCI_FLAG_WRITE (1 << 5)    /* RMA write; on registration, peers may write */
#define CCI_FLAG_FENCE (1 << 6)    /* start after the connection's earlier RMA has completed */

typedef enum cci_status {
    CCI_SUCCESS = 0,
    CCI_ERROR,
    CCI_ERR_DISCONNECTED, /* one side has disconnected, or the peer is dead */
    CCI_ERR_RNR,
    CCI_ERR_DEVICE_DEAD,
    CCI_ERR_RMA_HANDLE, /* the remote handle is stale, too short, or lacks the right */
    CCI_ERR_RMA_OP,
    CCI_ERR_NOT_IMPLEMENTED,
    CCI_ERR_NOT_FOUND,

    CCI_EINVAL = EINVAL,
    CCI_ETIMEDOUT = ETIMEDOUT,
    CCI_ENOMEM = ENOMEM,
    CCI_ENODEV = ENODEV,
    CCI_ENETDOWN = ENETDOWN,
    CCI_EBUSY = EBUSY,
    CCI_ERANGE = ERANGE,
    CCI_EAGAIN = EAGAIN,
    CCI_ENOBUFS = ENOBUFS,
    CCI_EMSGSIZE = EMSGSIZE,
    CCI_ENOMSG = ENOMSG,
    CCI_EADDRNOTAVAIL = EADDRNOTAVAIL,
    CCI_ECONNREFUSED = ECONNREFUSED
} cci_status_t;

/* ---- Objects ---- */

typedef const struct cci_device {
    const char *name;
    const char *transport; /* the scheme of its URIs: "tcp", "sock", "sm" or "verbs" */
    unsigned up;
    const char *info;
    const char *const *conf_argv; /* "key=value" for each line of its section, then null */
    uint32_t max_send_size;
    uint64_t rate; /* bits a second; 0 if unknown */
    struct {
        uint32_t domain, bus, dev, func; /* all ones if unknown */
    } pci;
} cci_device_t;

typedef enum cci_endpoint_flags { bogus_must_have_something_here } cci_endpoint_flags_t;

typedef const struct cci_endpoint {
    cci_device_t *device;
} cci_endpoint_t;

/* A descriptor that is readable while its endpoint has events. Poll it, but never read it. */
typedef int cci_os_handle_t;

typedef enum cci_conn_attribute {
    CCI_CONN_ATTR_RO, /* reliable, ordered */
    CCI_CONN_ATTR_RU, /* reliable, unordered */
    CCI_CONN_ATTR_UU, /* unreliable, unordered; no RMA */
    CCI_CONN_ATTR_UU_MC_TX,
    CCI_CONN_ATTR_UU_MC_RX
} cci_conn_attribute_t;

typedef const struct cci_connection {
    uint32_t max_send_size; /* the same on both sides */
    cci_endpoint_t *endpoint;
    cci_conn_attribute_t attribute;
    void *context;
} cci_connection_t;

/* Names registered memory. A copy of the bytes works too, in this process or at a peer. */
typedef const struct cci_rma_handle {
    uint64_t stuff[4];
} cci_rma_handle_t;

/* ---- Events ---- */

typedef enum cci_event_type {
    CCI_EVENT_NONE,
    CCI_EVENT_SEND,
    CCI_EVENT_RECV,
    CCI_EVENT_CONNECT,
    CCI_EVENT_CONNECT_REQUEST,
    CCI_EVENT_ACCEPT,
    CCI_EVENT_KEEPALIVE_TIMEDOUT,
    CCI_EVENT_ENDPOINT_DEVICE_FAILED
} cci_event_type_t;

/* A send or an RMA has completed. */
typedef struct cci_event_send {
    cci_event_type_t type;
    cci_status_t status;
    cci_connection_t *connection;
    void *context;
} cci_event_send_t;

typedef struct cci_event_recv {
    cci_event_type_t type;
    uint32_t len;
    const void *ptr; /* 8-byte aligned; valid until the event is returned */
    cci_connection_t *connection;
} cci_event_recv_t;

typedef struct cci_event_connect {
    cci_event_type_t type;
    cci_status_t status;
    void *context;
    cci_connection_t *connection; /* null unless it succeeded */
} cci_event_connect_t;

typedef struct cci_event_connect_request {
    cci_event_type_t type;
    uint32_t data_len;
    const void *data_ptr; /* 8-byte aligned; valid until the event is returned */
    cci_conn_attribute_t attribute;
} cci_event_connect_request_t;

typedef struct cci_event_accept {
    cci_event_type_t type;
    cci_status_t status;
    void *context;
    cci_connection_t *connection;
} cci_event_accept_t;

typedef struct cci_event_keepalive_timedout {
    cci_event_type_t type;
    cci_connection_t *connection;
} cci_event_keepalive_timedout_t;

typedef struct cci_event_endpoint_device_failed {
    cci_event_type_t type;
    cci_endpoint_t *endpoint;
} cci_event_endpoint_device_failed_t;

typedef const union cci_event {
    cci_event_type_t type;
    cci_event_send_t send;
    cci_event_recv_t recv;
    cci_event_connect_t connect;
    cci_event_connect_request_t request;
    cci_event_accept_t accept;
    cci_event_keepalive_timedout_t keepalive;
    cci_event_endpoint_device_failed_t dev_failed;
} cci_event_t;

static inline const char *cci_event_type_str(cci_event_type_t type)
{
    static const char *const names[] = {
        "CCI_EVENT_NONE",
        "CCI_EVENT_SEND",
        "CCI_EVENT_RECV",
        "CCI_EVENT_CONNECT",
        "CCI_EVENT_CONNECT_REQUEST",
        "CCI_EVENT_ACCEPT",
        "CCI_EVENT_KEEPALIVE_TIMEDOUT",
        "CCI_EVENT_ENDPOINT_DEVICE_FAILED",
    };

    return (size_t)type < sizeof names / sizeof *names ? names[type] : "Unknown event";
}

/* ---- Options ---- */

/* A value is a uint32_t unless noted. Times are in microseconds, and 0 means never. */
typedef enum cci_opt_name {
    CCI_OPT_ENDPT_SEND_TIMEOUT,      /* for connections made from now on */
    CCI_OPT_ENDPT_RECV_BUF_COUNT,    /* can be set before the first connection */
    CCI_OPT_ENDPT_SEND_BUF_COUNT,    /* operations in flight on each connection */
    CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, /* for all reliable connections, present and future */
    CCI_OPT_ENDPT_URI,               /* get only: a char *, for the caller to free() */
    CCI_OPT_ENDPT_RMA_ALIGN,         /* get only: a cci_alignment_t */
    CCI_OPT_CONN_SEND_TIMEOUT,
    CCI_OPT_CONN_KEEPALIVE_TIMEOUT /* reset to 0 when its event is raised */
} cci_opt_name_t;

/* A field is 0 if any alignment will do. */
typedef struct cci_alignment {
    uint32_t rma_write_local_addr;
    uint32_t rma_write_remote_addr;
    uint32_t rma_write_length;
    uint32_t rma_read_local_addr;
    uint32_t rma_read_remote_addr;
    uint32_t rma_read_length;
} cci_alignment_t;

/* An endpoint or a connection, as the option's name says. */
typedef const void cci_opt_handle_t;

/* ---- Functions ---- */

/* Calls nest if their flags agree. The first reads CCI_CONFIG, and gives CCI_ERROR if it is bad. */
int cci_init(uint32_t abi_ver, uint32_t flags, uint32_t *caps);

/* The call that matches the first cci_init() destroys the remaining endpoints. */
int cci_finalize(void);

/* Returns the name of the status. `endpoint` may be null. */
const char *cci_strerror(cci_endpoint_t *endpoint, enum cci_status status);

/* Gives a null-terminated array, with the most preferred device first. */
int cci_get_devices(cci_device_t *const **devices);

/* A null device means the first one. `fd` may be null. Gives CCI_EBUSY if the address is in use. */
int cci_create_endpoint(cci_device_t *device, int flags, cci_endpoint_t **endpoint,
                        cci_os_handle_t *fd);

/* `service` is a port or, on an sm device, "pid/id". */
int cci_create_endpoint_at(cci_device_t *device, const char *service, int flags,
                           cci_endpoint_t **endpoint, cci_os_handle_t *fd);

/*
 * Waits for pending sends to leave. Then frees the endpoint's connections, registrations and
 * events, including events that the caller still holds.
 */
int cci_destroy_endpoint(cci_endpoint_t *endpoint);

/* Copies the payload. A CCI_EVENT_CONNECT follows; a null `timeout` waits for ever. */
int cci_connect(cci_endpoint_t *endpoint, const char *server_uri, const void *data_ptr,
                uint32_t data_len, cci_conn_attribute_t attribute, const void *context, int flags,
                const struct timeval *timeout);

/* Accept or reject a request before returning its event. Otherwise the client times out. */
int cci_accept(cci_event_t *conn_req, const void *context);
int cci_reject(cci_event_t *conn_req);

/* Operations already posted still complete, with their events. The peer gets no event. */
int cci_disconnect(cci_connection_t *connection);

/*
 * Never blocks. With no event it gives CCI_EAGAIN, or CCI_ENOBUFS if the caller holds every receive
 * buffer.
 */
int cci_get_event(cci_endpoint_t *endpoint, cci_event_t **event);

/* Events may be returned in any order. */
int cci_return_event(cci_event_t *event);

/* Optional. Call it before blocking on the OS handle, to avoid a delay after busy polling. */
int cci_arm_os_handle(cci_endpoint_t *endpoint, int flags);

int cci_set_opt(cci_opt_handle_t *handle, cci_opt_name_t name, const void *val);
int cci_get_opt(cci_opt_handle_t *handle, cci_opt_name_t name, void *val);

/*
 * A reliable send completes when the peer's library has the message, and an unreliable one when the
 * message has left. Gives CCI_EMSGSIZE above max_send_size, and CCI_ENOBUFS while too many
 * operations are in flight.
 */
int cci_send(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len,
             const void *context, int flags);
int cci_sendv(cci_connection_t *connection, const struct iovec *data, uint32_t iovcnt,
              const void *context, int flags);

/* `flags` are the rights of peers; the local side of an RMA needs none. */
int cci_rma_register(cci_endpoint_t *endpoint, void *start, uint64_t length, int flags,
                     cci_rma_handle_t **rma_handle);
int cci_rma_deregister(cci_endpoint_t *endpoint, cci_rma_handle_t *rma_handle);

/* Reads or writes. The message, if there is one, reaches the peer after the data has moved. */
int cci_rma(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len,
            cci_rma_handle_t *local_handle, uint64_t local_offset, cci_rma_handle_t *remote_handle,
            uint64_t remote_offset, uint64_t data_len, const void *context, int flags);

END_C_DECLS

#endif
