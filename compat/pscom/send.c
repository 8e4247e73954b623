/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends messages. A short send on an open connection goes straight to Weft. Other sends pass
 * through the connection's backlog, which keeps their order while the connection is being dialled
 * or Weft's send queue is full.
 */
#include "connection.h"
#include "log.h"

enum {
    /*
     * Behind a send of this length, later sends stay in the backlog, where they can be cancelled.
     * Otherwise sends go to Weft at once, so they leave even if the program makes no further call.
     */
    BULK = 256 * 1024,
};

/* The id of a message's last part. Other parts are unsignalled, and complete only on failure. */
enum { LAST_PART = 1 };

static uint32_t immediate_of(const pscom_header_net_t *header)
{
    return header->msg_type | (uint32_t)header->xheader_len << WIRE_XHEADER_SHIFT;
}

static int post_whole(struct connection *con, pscom_request_t *request)
{
    weft_buffer parts[] = { { .data = &request->xheader, .length = request->xheader_len },
                            { .data = request->data, .length = request->data_len } };
    weft_op op = { .type = WEFT_SEND,
                   .flags = WEFT_IMMEDIATE,
                   .id = LAST_PART,
                   .buffers = request->xheader_len ? &parts[0] : &parts[1],
                   .count = request->xheader_len && request->data_len ? 2 : 1,
                   .immediate = immediate_of(&request->header) };

    return weft_post(con->conn, &op, 1);
}

/* If Weft accepts only some of the parts, the next attempt resumes at `parts_posted`. */
static int post_split(struct connection *con, struct request *request)
{
    pscom_request_t *public = &request->public;
    weft_buffer head = { .data = &public->header,
                         .length = sizeof public->header + public->xheader_len };
    weft_buffer data = { .data = public->data, .length = public->data_len };
    weft_op parts[] = { { .type = WEFT_SEND,
                          .flags = WEFT_IMMEDIATE | WEFT_SILENT | WEFT_COPY,
                          .buffers = &head,
                          .count = 1,
                          .immediate = immediate_of(&public->header) | WIRE_SPLIT },
                        { .type = WEFT_SEND, .flags = WEFT_SILENT },
                        { .type = WEFT_SEND, .id = LAST_PART, .buffers = &data, .count = 1 } };

    while (request->parts_posted < LENGTH_OF(parts)) {
        int posted = weft_post(con->conn, &parts[request->parts_posted],
                               (int)LENGTH_OF(parts) - request->parts_posted);
        if (posted < 0)
            return posted;
        request->parts_posted += (uint8_t)posted;
        request_mark(request, PSCOM_REQ_STATE_IO_STARTED);
        request->cancel_from = NULL;
    }
    return 0;
}

static bool peer_allows_send(struct connection *con, const struct request *request)
{
    unsigned type = request->public.header.msg_type;

    if (con->peer_allows_raw || (type != MESSAGE_RAW_WRITE && type != MESSAGE_RAW_READ))
        return true;
    log_line(LOG_ERROR,
             "pscom_post_rma_%s() failed: %s does not let peers use raw addresses; start it with "
             "PSP_RAW_RMA=1 if it can trust them",
             type == MESSAGE_RAW_READ ? "read" : "write",
             pscom_con_info_str(&con->public.remote_con_info));
    return false;
}

static void mark_send_started(struct connection *con, struct request *request)
{
    request_mark(request, PSCOM_REQ_STATE_IO_STARTED);
    request->cancel_from = NULL;
    if (!request->requester)
        return;
    TAILQ_INSERT_TAIL(&con->awaiting_response, request->requester, link);
    request->requester = NULL;
    input_schedule_retry(con);
}

static void add_to_sending(struct connection *con, struct request *request)
{
    mark_send_started(con, request);
    con->sending_bulk = request->public.data_len >= BULK;
    TAILQ_INSERT_TAIL(&con->sending, request, link);
}

/* False if the request must stay in the backlog, or the connection has ended. */
static bool start_oldest(struct connection *con, struct request *request)
{
    if (!peer_allows_send(con, request)) {
        TAILQ_REMOVE(&con->backlog, request, link);
        refuse_request(request);
        return con->phase == PHASE_OPEN;
    }
    int status = request->public.data_len <= MAX_UNSPLIT_DATA ? post_whole(con, &request->public)
                                                              : post_split(con, request);
    if (status == WEFT_E_AGAIN)
        return false;
    if (status < 0 && status != WEFT_E_CLOSED) {
        connection_break(con, weft_last_error());
        return false;
    }
    TAILQ_REMOVE(&con->backlog, request, link);
    if (status < 0)
        request_fail(request);
    else
        add_to_sending(con, request);
    return true;
}

NOINLINE void send_backlog(struct connection *con)
{
    if (con->phase != PHASE_OPEN || !con->conn)
        return;
    for (struct request *request = NULL; (request = TAILQ_FIRST(&con->backlog));)
        if ((con->sending_bulk && !con->released) || !start_oldest(con, request))
            return;
    if (con->released)
        weft_disconnect(con->conn);
}

void send_on_completion(struct connection *con, const weft_event *event)
{
    struct request *request = TAILQ_FIRST(&con->sending);

    if (event->id != LAST_PART)
        return;
    TAILQ_REMOVE(&con->sending, request, link);
    con->sending_bulk &= !TAILQ_EMPTY(&con->sending);
    request_complete(request, event->status == WEFT_OK ? 0 : PSCOM_REQ_STATE_ERROR);
    if (!TAILQ_EMPTY(&con->backlog))
        send_backlog(con);
}

static NOINLINE void send_loopback(struct connection *con, struct request *request)
{
    pscom_request_t *public = &request->public;

    if (!peer_allows_send(con, request)) {
        refuse_request(request);
        return;
    }
    mark_send_started(con, request);
    input_loop_back(con, &public->header, public->data_len ? public->data : "");
    request_complete(request, con->phase == PHASE_OPEN ? 0 : PSCOM_REQ_STATE_ERROR);
}

static void dial_or_send_backlog(struct connection *con)
{
    if (con->phase == PHASE_IDLE)
        dial_start(con);
    else
        send_backlog(con);
}

static void resume_as_task(struct task *task)
{
    struct connection *con = OWNER_OF(task, struct connection, send_task);

    con->send_task_queued = false;
    if (!TAILQ_EMPTY(&con->backlog))
        dial_or_send_backlog(con);
}

/*
 * Defers the send to a task: a matching callback may run inside Weft's place callback, where
 * posting is not allowed.
 */
static COLD void resume_after_matching(struct connection *con)
{
    if (!con->send_task_queued)
        library_defer(&con->send_task, resume_as_task);
    con->send_task_queued = true;
}

/* The fast path. False if the send must go through the backlog, which also handles errors. */
static bool try_send_now(struct connection *con, struct request *request)
{
    if (UNLIKELY(con->phase != PHASE_OPEN || !TAILQ_EMPTY(&con->backlog) || con->sending_bulk ||
                 request->public.data_len > MAX_UNSPLIT_DATA ||
                 post_whole(con, &request->public) < 0))
        return false;
    add_to_sending(con, request);
    return true;
}

void send_post(struct request *request, enum message_type type)
{
    pscom_request_t *public = &request->public;
    struct connection *con = connection_of(public->connection);

    request_set_state(request, PSCOM_REQ_STATE_SEND_REQUEST | PSCOM_REQ_STATE_POSTED);
    if (!con)
        log_line(LOG_ERROR, "a send failed: its connection is null");
    if (!con || !request_is_valid(request)) {
        refuse_request(request);
        return;
    }
    if (!connection_can_receive(con) || con->phase == PHASE_LOST) {
        request_fail(request);
        return;
    }
    header_set(&public->header, public->xheader_len, type, public->data_len);
    if (con->public.type == PSCOM_CON_TYPE_LOOP) {
        send_loopback(con, request);
        return;
    }
    if (type == MESSAGE_USER && !library.matching && try_send_now(con, request))
        return;
    request->parts_posted = 0;
    request->cancel_from = &con->backlog;
    TAILQ_INSERT_TAIL(&con->backlog, request, link);
    if (library.matching)
        resume_after_matching(con);
    else
        dial_or_send_backlog(con);
}

/* ---- The API ---- */

static void post_user_send(struct request *request)
{
    library_lock();
    send_post(request, MESSAGE_USER);
    library_leave();
}

FLATTEN void pscom_post_send(pscom_request_t *request)
{
    if (request_may_post(request, __func__))
        post_user_send(request_of(request));
}

void pscom_send(pscom_connection_t *connection, void *xheader, size_t xheader_len, void *data,
                size_t data_len)
{
    struct request *request = request_create(xheader, xheader_len, data ? data_len : 0);

    if (!request) {
        /* pscom_send() returns nothing, so only a broken connection can report the loss. */
        library_lock();
        if (connection)
            connection_break(connection_of(connection), "no memory for the copy of a message");
        refusal_escalate();
        library_leave();
        return;
    }
    pscom_req_prepare(&request->public, connection, NULL, data_len, NULL, xheader_len);
    if (data)
        request->public.data = memcpy(request->public.user, data, data_len);
    request->finish = request_destroy;
    post_user_send(request);
}

struct inplace_callback {
    void (*io_done)(pscom_req_state_t state, void *priv);
    void *priv;
};

static void run_inplace_callback(pscom_request_t *request)
{
    struct inplace_callback callback = *(struct inplace_callback *)request->user;
    pscom_req_state_t state = request->state;

    pscom_request_free(request);
    if (callback.io_done)
        callback.io_done(state, callback.priv);
}

void pscom_send_inplace(pscom_connection_t *connection, void *xheader, size_t xheader_len,
                        void *data, size_t data_len,
                        void (*io_done)(pscom_req_state_t state, void *priv), void *priv)
{
    struct request *request = request_create(xheader, xheader_len, sizeof(struct inplace_callback));

    if (!request) {
        library_lock();
        refusal_escalate();
        library_unlock();
        if (io_done)
            io_done(PSCOM_REQ_STATE_SEND_REQUEST | PSCOM_REQ_STATE_ERROR | PSCOM_REQ_STATE_DONE,
                    priv);
        return;
    }
    pscom_req_prepare(&request->public, connection, data, data_len, NULL, xheader_len);
    *(struct inplace_callback *)request->public.user = (struct inplace_callback){ io_done, priv };
    request->public.ops.io_done = run_inplace_callback;
    post_user_send(request);
}
