/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests, and the wire format of the messages that they carry. */
#ifndef PSCOM_REQUEST_H
#define PSCOM_REQUEST_H

#include "library.h"

/* A header's msg_type. */
enum message_type {
    MESSAGE_USER,
    MESSAGE_BCAST,
    MESSAGE_BARRIER,
    MESSAGE_RESPONSE, /* the result of the oldest RMA operation that still awaits a response */
    MESSAGE_RAW_WRITE,
    MESSAGE_RAW_READ,
    MESSAGE_RMA, /* plus a pscom_rma_op_t */
    MESSAGE_TYPES = MESSAGE_RMA + PSCOM_RMA_OP_COUNT,
};

/*
 * The wire format. A message with up to MAX_UNSPLIT_DATA bytes of data is one Weft message: the
 * xheader, then the data. A longer message is split into three Weft messages:
 *
 * 1. The header and the xheader.
 *
 * 2. An empty filler. A receiver with bounce buffers has two posted; the filler consumes the
 * second, so that the data cannot arrive in it.
 *
 * 3. The data, which wait in Weft until the receiver has chosen their buffer.
 *
 * "First part" means an unsplit message, or part 1 of a split one. Only first parts have an
 * immediate value, with the fields below.
 */
enum {
    WIRE_TYPE_MASK = 0xff,
    WIRE_SPLIT = 1 << 8,
    WIRE_XHEADER_SHIFT = 16,

    MAX_XHEADER = UINT16_MAX,
    MAX_UNSPLIT_DATA = 8 * 1024,
    MAX_FIRST_PART = MAX_XHEADER + MAX_UNSPLIT_DATA,
};

/*
 * The library's side of a pscom_request_t. The program creates and frees most requests. Internal
 * requests, which the library creates for pscom_send() and RMA, have a `finish` function that frees
 * them.
 *
 * While its state has DONE, a request belongs to the program, and needs no lock. From posting to
 * request_complete() it belongs to the library, under the lock, and is in at most one list: a
 * receive queue or `input.matched`; `backlog` or `sending`; or `awaiting_response`.
 * request_complete() sets DONE at once if there is no callback, and otherwise queues a task that
 * sets DONE and runs the callback.
 */
struct request {
    TAILQ_ENTRY(request) link;
    struct requests *cancel_from; /* the list to cancel it from; null once I/O has started */
    uint64_t order;               /* sequence number among all posted receives */
    uint8_t wants;                /* the message_type that a receive matches */
    uint8_t parts_posted;         /* parts of a split send that Weft has accepted */
    bool unacknowledged;          /* hit refuse_silently(); not freed or reposted since */
    uint32_t recyclable_size;     /* allocation size, or 0 if too large to recycle */
    struct task task;

    /* For internal requests. */
    void (*finish)(struct request *request); /* replaces io_done; runs with the lock */
    struct request *requester;               /* receives the response to this message */
    struct PSCOM_memh *region;               /* contains `data`; see region_hold() */

    pscom_request_t public; /* last: the xheader and the user's bytes extend it */
};

static inline struct request *request_of(pscom_request_t *public)
{
    return OWNER_OF(public, struct request, public);
}

static inline void *xheader_of(const pscom_header_net_t *header)
{
    return (char *)header + sizeof *header;
}

/*
 * Stores the header as one word. After narrower stores, a load of the whole header would miss store
 * forwarding and stall.
 */
static inline void header_set(pscom_header_net_t *header, size_t xheader_length, unsigned type,
                              size_t data_length)
{
    uint64_t word =
        (uint16_t)xheader_length | (uint64_t)(uint8_t)type << 16 | (uint64_t)data_length << 24;

    _Static_assert(sizeof *header == sizeof word && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
                   "the word has the header's layout");
    memcpy(header, &word, sizeof word);
}

/* Whether the message is an RMA operation for this side to serve, raw reads and writes included. */
static inline bool is_rma_command(const pscom_header_net_t *header)
{
    return header->msg_type > MESSAGE_RESPONSE;
}

/* memcpy(), except that empty buffers may be null. */
static inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (length)
        memcpy(to, from, length);
}

/* Release: a thread that polls the state without the lock then sees what the request did. */
static inline void request_set_state(struct request *request, pscom_req_state_t state)
{
    __atomic_store_n(&request->public.state, state, __ATOMIC_RELEASE);
}

static inline void request_mark(struct request *request, pscom_req_state_t bits)
{
    request_set_state(request, request->public.state | bits);
}

/*
 * Creates an internal request; `xheader` may be null. Logs and returns null if out of memory. Needs
 * no lock, and neither does request_destroy().
 */
struct request *request_create(const void *xheader, size_t xheader_length, size_t user_size);
void request_destroy(struct request *request);

/* Whether the request is DONE. If not, logs that `call` was ignored. Needs no lock. */
bool request_is_idle(pscom_request_t *request, const char *call);

/* Whether the request's lengths and buffer are valid. Logs the reason if not. */
bool request_is_valid(const struct request *request);

/* Copies a message's source, header and xheader to a receive or probe, and checks its length. */
void request_copy_headers(struct request *request, struct connection *con,
                          const pscom_header_net_t *header);

/* Starts a receive on its matched message: copies the headers, and sets IO_STARTED. */
void request_begin_receive(struct request *request, struct connection *con,
                           const pscom_header_net_t *header);

/* Copies a whole message, whose data are at `data`, to a receive, and completes the receive. */
void request_deliver(struct request *request, struct connection *con,
                     const pscom_header_net_t *header, const void *data);

/* Completes a request that is in no list, and adds `bits` to its state. */
void request_complete(struct request *request, pscom_req_state_t bits);

/* Completes the request with ERROR, and also its `requester`, if any. */
COLD void request_fail(struct request *request);
void request_fail_all(struct requests *list);

/* ---- refusal.c ---- */

/* request_is_idle() for a posting call: also escalates a refusal. Call it without the lock. */
bool request_may_post(pscom_request_t *request, const char *call);

/* Fails an invalid request, and makes sure that neither side keeps waiting for its message. */
COLD void refuse_request(struct request *request);

/* Aborts the process, unless the program has a con_error callback or no open socket. */
COLD void refusal_escalate(void);

/* Only sets ERROR and runs no callback, as the API demands for a put or get outside its region. */
void refuse_silently(struct request *request);

/* Called by an idle poll. Escalates if a silent refusal is unacknowledged past its deadline. */
void refusal_check_deadline(void);

/* ---- progress.c ---- */

/* Makes progress until the request is DONE. */
void request_wait(struct request *request);

#endif
