/* SPDX-License-Identifier: BSD-3-Clause */
/* A listener's socket, and the connects that come in on its links. */
#include "link/answer.h"

#include <sys/epoll.h>

#include "base/fd.h"
#include "link/credit.h"
#include "link/handshake.h"
#include "pipe/socket.h"

#define ACCEPT_PAUSE (20 * MILLISECOND)
#define GRACE SECOND /* for a new link to make its first request, before it counts as unused */

enum { ACCEPTS_PER_LOOK = 32 };

/* The link transport's part of a listener. */
struct port {
    struct listener *listener;
    struct links *links;
    struct watch socket;
    struct timer pause;
    unsigned handshakes;
};

/* Its part of a request. */
struct caller {
    struct list node;
    struct link *link;
    struct request *request;
    struct introduction peer;
    uint64_t limit; /* its first credit */
};

/* ---- The socket ---- */

static void displace_oldest_handshake(struct port *port)
{
    LIST_FOR_EACH (node, &port->links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->port == port && link->handshake) {
            link_fail(link, FAIL(WEFT_E_LIMIT, "too many handshakes are under way"));
            return;
        }
    }
}

/* A stranger's idle links must not keep others out. An honest dialler just dials again. */
static bool displace_unused_link(struct links *links)
{
    int64_t old_enough = clock_now() - GRACE;
    LIST_FOR_EACH (node, &links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->made_at > old_enough)
            break;
        if (!link->dialler && !link->channels.count && !link->unanswered && link_is_drained(link)) {
            link_fail(link,
                      FAIL(WEFT_E_LIMIT, "it was unused, and another caller needed its place"));
            return true;
        }
    }
    return false;
}

static int accept_caller(struct port *port)
{
    int fd = socket_accept(port->socket.fd);
    if (fd == WEFT_E_NO_FILES && displace_unused_link(port->links))
        fd = socket_accept(port->socket.fd);
    if (fd < 0 || port->links->answered < MAX_ANSWERED_LINKS || displace_unused_link(port->links))
        return fd;
    fd_close(&fd);
    return FAIL(WEFT_E_LIMIT, "a caller was refused, since %d peers have links already",
                MAX_ANSWERED_LINKS);
}

static int admit(struct port *port)
{
    int fd = accept_caller(port);
    if (fd < 0)
        return fd;
    if (port->handshakes == MAX_HANDSHAKES)
        displace_oldest_handshake(port);
    struct link *link = link_create(port->links, false);
    if (!link) {
        fd_close(&fd);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    int status = handshake_answer(link, fd);
    if (status < 0) {
        link_destroy(link);
        return status;
    }
    link->port = port;
    port->handshakes++;
    return 0;
}

void answer_end_handshake(struct link *link)
{
    if (link->port)
        link->port->handshakes--;
}

static void resume_accepting(struct timer *timer)
{
    struct port *port = CONTAINER_OF(timer, struct port, pause);
    struct loop *loop = &port->links->context->loop;
    if (loop_watch(loop, &port->socket, EPOLLIN) < 0)
        loop_start_timer(loop, timer, ACCEPT_PAUSE, resume_accepting);
}

static void on_callers(struct watch *watch, uint32_t events)
{
    struct port *port = CONTAINER_OF(watch, struct port, socket);
    struct context *context = port->links->context;
    int status = 0;
    (void)events;
    for (int count = 0; count < ACCEPTS_PER_LOOK && status == 0; count++)
        status = admit(port);
    if (status == WEFT_E_LIMIT)
        context_count_error(context, NULL, weft_last_error());
    if (status == 0 || status == WEFT_E_AGAIN || status == WEFT_E_LIMIT)
        return;
    /* Out of descriptors, the socket stays readable. Callers wait in its backlog meanwhile. */
    log_line(&context->settings, LOG_WARN, "a listener pauses: %s", weft_last_error());
    loop_watch(&context->loop, watch, 0);
    loop_start_timer(&context->loop, &port->pause, ACCEPT_PAUSE, resume_accepting);
}

int answer_listen(struct transport *transport, struct listener *listener,
                  const struct endpoints *endpoints, void **opened)
{
    struct port *port = malloc(sizeof *port);
    if (!port)
        return fail_with(WEFT_E_NO_MEMORY);
    *port = (struct port){ .listener = listener,
                           .links = CONTAINER_OF(transport, struct links, transport),
                           .socket = {
                               .fd = socket_listen(endpoints, listener->shared, &listener->bound),
                               .ready = on_callers } };
    int status = port->socket.fd < 0 ? port->socket.fd
                                     : loop_watch(&listener->context->loop, &port->socket, EPOLLIN);
    if (status < 0) {
        fd_close(&port->socket.fd);
        free(port);
        return status;
    }
    *opened = port;
    return 0;
}

/*
 * The kernel resets the callers in a closed socket's backlog, even if other sockets share the port.
 * Once admitted, they are told that this listener is gone, and dial again.
 */
static void admit_backlog(struct port *port)
{
    int status = 0;
    while (status == 0 && port->handshakes < MAX_HANDSHAKES)
        status = admit(port);
}

void answer_unlisten(void *opened)
{
    struct port *port = opened;
    if (port->listener->shared)
        admit_backlog(port);
    /* A child that is between fork() and exec() has the socket too, and must not keep the port. */
    shutdown(port->socket.fd, SHUT_RDWR);
    loop_close_watch(&port->links->context->loop, &port->socket);
    timer_stop(&port->pause);
    LIST_FOR_EACH (node, &port->links->all) {
        struct link *link = CONTAINER_OF(node, struct link, member);
        if (link->port != port)
            continue;
        link->port = NULL;
        if (link->ready) {
            link_send_control(link, (struct frame){ .type = FRAME_RETIRE }, NULL, 0, NULL, 0);
            link_push(link);
        }
    }
    free(port);
}

/* ---- Requests ---- */

static void send_rejection(struct link *link, uint32_t peer_id, int status, const void *data,
                           size_t length)
{
    struct frame frame = { .type = FRAME_REJECT, .channel = peer_id, .argument = (uint32_t)status };
    link_send_control(link, frame, data, length, NULL, 0);
}

static void free_caller(struct caller *caller)
{
    caller->link->unanswered--;
    list_remove(&caller->node);
    free(caller);
}

static int add_caller(struct link *link, struct introduction peer,
                      const struct control_frame *connect)
{
    struct caller *caller = malloc(sizeof *caller);
    if (!caller)
        return WEFT_E_NO_MEMORY;
    *caller = (struct caller){ .link = link,
                               .peer = peer,
                               .limit = credit_first_limit(link, &connect->frame) };
    int status = request_arrive(link->port->listener, &link_transport, caller, link->route,
                                connect->payload + sizeof peer, connect->frame.length - sizeof peer,
                                &caller->request);
    if (status < 0) {
        free(caller);
        return status;
    }
    list_append(&link->callers, &caller->node);
    link->unanswered++;
    return 0;
}

int answer_on_connect(struct link *link, const struct control_frame *connect)
{
    struct introduction peer;
    if (connect->frame.length < sizeof peer)
        return link_violation("a connect is too short");
    if (link->unanswered == WIRE_MAX_CONNECTS)
        return link_violation("it has too many unanswered connects");
    memcpy(&peer, connect->payload, sizeof peer);
    bool probe = connect->frame.flags & FRAME_PROBE;
    bool listens = link->port && (link->port->listener->queue || !probe); /* not a stand-in */
    int status = listens ? WEFT_OK : WEFT_E_REFUSED;
    if (status == WEFT_OK && !probe)
        status = add_caller(link, peer, connect);
    if (status < 0 || probe)
        send_rejection(link, peer.channel, status, NULL, 0);
    return 0;
}

static void withdraw(struct caller *caller, int status)
{
    request_withdraw(caller->request, status);
    free_caller(caller);
}

/* If it is not found, the answer has crossed it. */
int answer_on_cancel(struct link *link, const struct control_frame *cancel)
{
    uint32_t peer_id = 0;
    if (cancel->frame.length < sizeof peer_id)
        return link_violation("a cancel is too short");
    memcpy(&peer_id, cancel->payload, sizeof peer_id);
    LIST_FOR_EACH (node, &link->callers) {
        struct caller *caller = CONTAINER_OF(node, struct caller, node);
        if (caller->peer.channel == peer_id) {
            withdraw(caller, WEFT_E_ABORTED);
            break;
        }
    }
    return 0;
}

void answer_withdraw_all(struct link *link, int status)
{
    LIST_FOR_EACH (node, &link->callers)
        withdraw(CONTAINER_OF(node, struct caller, node), status);
}

int answer_accept(struct request *request, struct conn *conn, const void *data, size_t length)
{
    struct caller *caller = request->origin;
    struct link *link = caller->link;
    struct channel *channel = NULL;
    int status = channel_create(conn, link, &channel);
    if (!channel)
        return status;
    channel_introduce(channel, caller->peer, caller->limit);
    free_caller(caller);
    struct introduction self = { channel->id, conn->domain };
    struct frame frame = { .type = FRAME_ACCEPT, .channel = channel->peer_id };
    credit_open(channel, &frame);
    link_send_control(link, frame, &self, sizeof self, data, length);
    link_push_setup(link);
    return 0;
}

int answer_reject(struct request *request, int status, const void *data, size_t length)
{
    struct caller *caller = request->origin;
    struct link *link = caller->link;
    send_rejection(link, caller->peer.channel, status, data, length);
    free_caller(caller);
    link_push_setup(link);
    return 0;
}
