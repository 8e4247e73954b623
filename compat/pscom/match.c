/* SPDX-License-Identifier: BSD-3-Clause */
/* Matches messages with receives. */
#include "connection.h"
#include "settings.h"

static bool has_receivers(const struct recv_queue *recv_queue)
{
    return !TAILQ_EMPTY(&recv_queue->receives) || recv_queue->probes;
}

bool match_is_wanted(struct connection *con)
{
    return has_receivers(&con->recv_queue) ||
           has_receivers(&sock_of(con->public.socket)->recv_queue) ||
           has_receivers(&library.recv_queue) || !TAILQ_EMPTY(&con->awaiting_response) ||
           settings.unexpected_receives;
}

static bool receive_accepts(struct request *request, struct connection *con,
                            pscom_header_net_t *header)
{
    pscom_request_t *public = &request->public;
    bool was_matching = library.matching;

    if (request->wants != header->msg_type)
        return false;
    library.matching = true;
    bool agrees = !public->ops.recv_accept || public->ops.recv_accept(public, &con->public, header);
    library.matching = was_matching;
    return agrees;
}

static struct request *call_default_recv(struct connection *con, pscom_header_net_t *header)
{
    pscom_socket_t *socket = con->public.socket;
    bool was_matching = library.matching;

    if (!socket->ops.default_recv || header->msg_type != MESSAGE_USER)
        return NULL;
    library.matching = true;
    pscom_request_t *public = socket->ops.default_recv(&con->public, header);
    library.matching = was_matching;
    if (!public || !request_is_idle(public, "the result of default_recv"))
        return NULL;
    public->socket = socket;
    request_set_state(request_of(public), PSCOM_REQ_STATE_RECV_REQUEST);
    return request_of(public);
}

struct request *match_find_receive(struct connection *con, pscom_header_net_t *header)
{
    struct request *request = call_default_recv(con, header);
    if (request)
        return request;

    /* Walk the three receive queues together, in the order in which the receives were posted. */
    struct request *heads[] = { TAILQ_FIRST(&con->recv_queue.receives),
                                TAILQ_FIRST(&sock_of(con->public.socket)->recv_queue.receives),
                                TAILQ_FIRST(&library.recv_queue.receives) };
    for (;;) {
        struct request **oldest = &heads[0];
        for (size_t i = 1; i < LENGTH_OF(heads); i++)
            if (heads[i] && (!*oldest || heads[i]->order < (*oldest)->order))
                oldest = &heads[i];
        request = *oldest;
        if (!request)
            return NULL;
        if (receive_accepts(request, con, header))
            break;
        *oldest = TAILQ_NEXT(request, link);
    }
    TAILQ_REMOVE(request->cancel_from, request, link);
    request->cancel_from = NULL;
    return request;
}

struct message *match_find_unexpected(struct request *request)
{
    struct connection *con = connection_of(request->public.connection);
    pscom_socket_t *socket = request->public.socket;
    struct message *message =
        con ? TAILQ_FIRST(&con->unexpected) : TAILQ_FIRST(&library.unexpected);

    for (; message; message = con ? TAILQ_NEXT(message, link) : TAILQ_NEXT(message, arrival_link))
        if ((con || !socket || socket == message->con->public.socket) &&
            receive_accepts(request, message->con, &message->header))
            break;
    return message;
}
