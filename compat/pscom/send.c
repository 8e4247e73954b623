/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending messages. */
#include "connection.h"
#include "log.h"

enum {
    /*
     * Sends stay in the backlog, where they can be cancelled, only behind one of this length. All
     * others go to Weft at once, and so leave even if the program makes no further call.
     */
    BULK = 256 * 1024,
};

/* Only the last part of a message reports its end, and has an id. */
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

/* If Weft takes only some parts, the next attempt goes on from there. */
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

static bool peer_would_serve(struct connection *con, const struct request *request)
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

static void note_started(struct connection *con, struct request *request)
{
    request_mark(request, PSCOM_REQ_STATE_IO_STARTED);
    request->cancel_from = NULL;
    if (!request->asker)
        return;
    TAILQ_INSERT_TAIL(&con->asking, request->asker, link);
    request->asker = NULL;
    input_wanted(con);
}

static void note_sending(struct connection *con, struct request *request)
{
    note_started(con, request);
    con->sending_bulk = request->public.data_len >= BULK;
    TAILQ_INSERT_TAIL(&con->sending, request, link);
}

/* False if the request must stay in the backlog, or the connection has ended. */
static bool start_oldest(struct connection *con, struct request *request)
{
    if (!peer_would_serve(con, request)) {
        TAILQ_REMOVE(&con->backlog, request, link);
        refuse(request);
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
        note_sending(con, request);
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

static NOINLINE void loop_back(struct connection *con, struct request *request)
{
    pscom_request_t *public = &request->public;

    if (!peer_would_serve(con, request)) {
        refuse(request);
        return;
    }
    note_started(con, request);
    input_loop_back(con, &public->header, public->data_len ? public->data : "");
    request_complete(request, con->phase == PHASE_OPEN ? 0 : PSCOM_REQ_STATE_ERROR);
}

static void resume(struct connection *con)
{
    if (con->phase == PHASE_IDLE)
        handshake_dial(con);
    else
        send_backlog(con);
}

static void resume_as_task(struct task *task)
{
    struct connection *con = OWNER_OF(task, struct connection, send_task);

    con->send_task_due = false;
    if (!TAILQ_EMPTY(&con->backlog))
        resume(con);
}

/* Weft takes no post while it asks where a message goes. */
static COLD void resume_after_matching(struct connection *con)
{
    if (!con->send_task_due)
        library_defer(&con->send_task, resume_as_task);
    con->send_task_due = true;
}

/* False if the request must go through the backlog, which also deals with Weft's errors. */
static bool start_at_once(struct connection *con, struct request *request)
{
    if (UNLIKELY(con->phase != PHASE_OPEN || !TAILQ_EMPTY(&con->backlog) || con->sending_bulk ||
                 request->public.data_len > MAX_UNSPLIT_DATA ||
                 post_whole(con, &request->public) < 0))
        return false;
    note_sending(con, request);
    return true;
}

void send_post(struct request *request, enum message_type type)
{
    pscom_request_t *public = &request->public;
    struct connection *con = connection_of(public->connection);

    request_set_state(request, PSCOM_REQ_STATE_SEND_REQUEST | PSCOM_REQ_STATE_POSTED);
    if (!con)
        log_line(LOG_ERROR, "a send failed: its connection is null");
    if (!con || !request_is_sound(request)) {
        refuse(request);
        return;
    }
    if (!connection_can_receive(con) || con->phase == PHASE_LOST) {
        request_fail(request);
        return;
    }
    header_set(&public->header, public->xheader_len, type, public->data_len);
    if (con->public.type == PSCOM_CON_TYPE_LOOP) {
        loop_back(con, request);
        return;
    }
    if (type == MESSAGE_USER && !library.matching && start_at_once(con, request))
        return;
    request->parts_posted = 0;
    request->cancel_from = &con->backlog;
    TAILQ_INSERT_TAIL(&con->backlog, request, link);
    if (library.matching)
        resume_after_matching(con);
    else
        resume(con);
}

/* ---- The API ---- */

static void submit(struct request *request)
{
    library_lock();
    send_post(request, MESSAGE_USER);
    library_leave();
}

FLATTEN void pscom_post_send(pscom_request_t *request)
{
    if (request_may_post(request, __func__))
        submit(request_of(request));
}

void pscom_send(pscom_connection_t *connection, void *xheader, size_t xheader_len, void *data,
                size_t data_len)
{
    struct request *request = request_create(xheader, xheader_len, data ? data_len : 0);

    if (!request) {
        /* There is no other way to tell either side that a message is missing. */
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
    submit(request);
}

struct notice {
    void (*io_done)(pscom_req_state_t state, void *priv);
    void *priv;
};

static void give_notice(pscom_request_t *request)
{
    struct notice notice = *(struct notice *)request->user;
    pscom_req_state_t state = request->state;

    pscom_request_free(request);
    if (notice.io_done)
        notice.io_done(state, notice.priv);
}

void pscom_send_inplace(pscom_connection_t *connection, void *xheader, size_t xheader_len,
                        void *data, size_t data_len,
                        void (*io_done)(pscom_req_state_t state, void *priv), void *priv)
{
    struct request *request = request_create(xheader, xheader_len, sizeof(struct notice));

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
    *(struct notice *)request->public.user = (struct notice){ io_done, priv };
    request->public.ops.io_done = give_notice;
    submit(request);
}

void pscom_flush(pscom_connection_t *connection)
{
    struct connection *con = connection_of(connection);

    if (!con)
        return;
    library_lock();
    con->holds++;
    progress_begin_wait();
    while (!TAILQ_EMPTY(&con->backlog) || !TAILQ_EMPTY(&con->sending))
        progress(WEFT_FOREVER);
    connection_drop(con);
    library_unlock();
}
