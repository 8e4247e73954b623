/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests, the program's and the library's own, and the messages that they carry. */
#ifndef PSCOM_REQUEST_H
#define PSCOM_REQUEST_H

#include "library.h"

/* A header's msg_type. */
enum message_type {
    MESSAGE_USER,
    MESSAGE_BCAST,
    MESSAGE_BARRIER,
    MESSAGE_ANSWER, /* the data for the oldest remote operation that has not had any */
    MESSAGE_RAW_WRITE,
    MESSAGE_RAW_READ,
    MESSAGE_RMA, /* plus a pscom_rma_op_t */
    MESSAGE_TYPES = MESSAGE_RMA + PSCOM_RMA_OP_COUNT,
};

/*
 * On the wire, a message with little data is one Weft message: the xheader, then the data. A
 * longer one is split in three: the header with the xheader; an empty filler, which uses up the
 * spare inbox of a peer that has inboxes; and the data alone, which wait until the peer knows where
 * they belong. The first part has this immediate.
 */
enum {
    WIRE_TYPE_MASK = 0xff,
    WIRE_SPLIT = 1 << 8,
    WIRE_XHEADER_SHIFT = 16,

    MAX_XHEADER = UINT16_MAX,
    MAX_UNSPLIT_DATA = 8 * 1024,
    MAX_FIRST_PART = MAX_XHEADER + MAX_UNSPLIT_DATA,
};

struct request {
    TAILQ_ENTRY(request) link;
    struct requests *cancel_from; /* its list, until it starts */
    uint64_t order;               /* of a posted receive among all */
    uint8_t wants;                /* the message_type that a receive matches */
    uint8_t parts_posted;         /* of a split send */
    bool unheeded;                /* refused without its io_done, and not freed or posted since */
    uint32_t recyclable_size;     /* of its allocation if that is small, otherwise 0 */
    struct task task;

    /* For the library's own requests. */
    void (*finish)(struct request *request); /* in place of io_done, with the lock */
    struct request *asker;                   /* gets the answer to this message */
    struct PSCOM_memh *region;               /* held open, because `data` lies in it */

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

/* Stored as one word: a load of it after narrower stores would wait for the store buffer to drain.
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

/* memcpy(), except that empty buffers may be null. */
static inline void copy(void *to, const void *from, size_t length)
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

/* These three need no lock. Null after a log line. The xheader may be null. */
struct request *request_create(const void *xheader, size_t xheader_length, size_t user_size);
void request_destroy(struct request *request);
bool request_is_idle(pscom_request_t *request, const char *call); /* logs it if not */

/* request_is_idle() for a call that would post it, which is refused if not. Without the lock. */
bool request_may_post(pscom_request_t *request, const char *call);

/* Whether its lengths and buffer can be used. Logs it if not. */
bool request_is_sound(const struct request *request);

/* Ends a request that is in no list, adding `bits` to its state. */
void request_complete(struct request *request, pscom_req_state_t bits);

/* Ends it with ERROR, and its asker too. */
COLD void request_fail(struct request *request);
void request_fail_all(struct requests *list);

/* ---- progress.c ---- */

void request_wait(struct request *request);

/* ---- refusal.c ---- */

/* Ends a request that cannot be carried out, so that neither side goes on waiting. */
COLD void refuse(struct request *request);

/* Aborts the process, unless the program handles failures. */
COLD void refusal_escalate(void);

/* Only sets ERROR, as the API demands for a put or get outside its region. */
void refuse_silently(struct request *request);

/* The program has taken an unheeded request back. Needs no lock. */
COLD void refusal_heed(struct request *request);

/* For a poll that found nothing: escalates if the program may be waiting for an unheeded request.
 */
void refusal_review(void);

#endif
