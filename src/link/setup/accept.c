/* SPDX-License-Identifier: BSD-3-Clause */
/* The listening side: accepting links on a listener's socket, and taking the connects on them. */
#include "link/setup/accept.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "link/credit.h"
#include "link/setup/handshake.h"
#include "pipe/tcp/socket.h"

#define ACCEPT_PAUSE (20 * MILLISECOND)
#define GRACE SECOND /* an accepted link cannot be displaced while it is this young */

enum { ACCEPTS_PER_WAKEUP = 32 };

/* The link transport's part of a listener. */
struct port {
    struct listener *listener;
    struct links *links;
    struct watch socket;
    struct timer pause;
    unsigned handshakes;
};

/* The link transport's part of a connection request. */
struct pending_connect {
    struct list node;
    struct link *link;
    struct request *request;
    struct conn_params peer;
    uint64_t limit; /* the first credit from the peer */
    unsigned flags; /* of the CONNECT */
};

static const struct link_role listener_role;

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

/* Idle links from a stranger must not keep others out. A real dialler just dials again. */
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

static int accept_socket(struct port *port)
{
    int fd = socket_accept(port->socket.fd);
    if (fd == WEFT_E_NO_FILES && displace_unused_link(port->links))
        fd = socket_accept(port->socket.fd);
    if (fd < 0 || port->links->accepted < MAX_ACCEPTED_LINKS || displace_unused_link(port->links))
        return fd;
    fd_close(&fd);
    return FAIL(WEFT_E_LIMIT, "a caller was refused, since %d peers have links already",
                MAX_ACCEPTED_LINKS);
}

static int accept_link(struct port *port)
{
    int fd = accept_socket(port);
    if (fd < 0)
        return fd;
    if (port->handshakes == MAX_HANDSHAKES)
        displace_oldest_handshake(port);
    struct link *link = link_create(port->links, &listener_role);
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

static void resume_accepting(struct timer *timer)
{
    struct port *port = CONTAINER_OF(timer, struct port, pause);
    struct loop *loop = &port->links->context->loop;
    if (loop_watch(loop, &port->socket, EPOLLIN) < 0)
        loop_start_timer(loop, timer, ACCEPT_PAUSE, resume_accepting);
}

static void on_listener_readable(struct watch *watch, uint32_t events)
{
    struct port *port = CONTAINER_OF(watch, struct port, socket);
    struct context *context = port->links->context;
    int status = 0;
    (void)events;
    for (int count = 0; count < ACCEPTS_PER_WAKEUP && status == 0; count++)
        status = accept_link(port);
    if (status == WEFT_E_LIMIT)
        context_count_error(context, NULL, weft_last_error());
    if (status == 0 || status == WEFT_E_AGAIN || status == WEFT_E_LIMIT)
        return;
    /*
     * Without descriptors the socket stays readable, so stop watching. Peers wait in its backlog.
     */
    log_line(&context->settings.log, LOG_WARN, "a listener pauses: %s", weft_last_error());
    loop_watch(&context->loop, watch, 0);
    loop_start_timer(&context->loop, &port->pause, ACCEPT_PAUSE, resume_accepting);
}

int accept_listen(struct transport *transport, struct listener *listener,
                  const struct endpoints *endpoints, void **opened)
{
    struct port *port = malloc(sizeof *port);
    if (!port)
        return fail_with(WEFT_E_NO_MEMORY);
    *port = (struct port){ .listener = listener,
                           .links = CONTAINER_OF(transport, struct links, transport),
                           .socket = {
                               .fd = socket_listen(endpoints, listener->shared, &listener->bound),
                               .ready = on_listener_readable } };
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
 * The kernel resets the connections in a closed socket's backlog, even if other sockets share the
 * port. Accepted ones are refused properly, so that they dial again.
 */
static void accept_backlog(struct port *port)
{
    int status = 0;
    while (status == 0 && port->handshakes < MAX_HANDSHAKES)
        status = accept_link(port);
}

void accept_unlisten(void *opened)
{
    struct port *port = opened;
    if (port->listener->shared)
        accept_backlog(port);
    /*
     * A child between fork() and exec() has the socket too, and must not keep the port bound. The
     * system call is raw because some programs define a shutdown() of their own.
     */
    syscall(SYS_shutdown, port->socket.fd, SHUT_RDWR);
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

static void free_pending_connect(struct pending_connect *pending)
{
    pending->link->unanswered--;
    list_remove(&pending->node);
    free(pending);
}

static int add_pending_connect(struct link *link, struct conn_params peer,
                               const struct control_frame *connect)
{
    struct pending_connect *pending = malloc(sizeof *pending);
    if (!pending)
        return WEFT_E_NO_MEMORY;
    *pending = (struct pending_connect){ .link = link,
                                         .peer = peer,
                                         .limit = credit_first_limit(link, &connect->frame),
                                         .flags = connect->frame.flags };
    int status = request_arrive(link->port->listener, link->links->transport.ops, pending,
                                link->route, connect->payload + sizeof peer,
                                connect->frame.length - sizeof peer, &pending->request);
    if (status < 0) {
        free(pending);
        return status;
    }
    list_append(&link->pending_connects, &pending->node);
    link->unanswered++;
    return 0;
}

static int accept_on_connect(struct link *link, const struct control_frame *connect)
{
    struct conn_params peer;
    if (connect->frame.length < sizeof peer)
        return link_violation("a connect is too short");
    if (link->unanswered == WIRE_MAX_CONNECTS)
        return link_violation("it has too many unanswered connects");
    memcpy(&peer, connect->payload, sizeof peer);
    bool probe = connect->frame.flags & FRAME_PROBE;
    /* A placeholder refuses probes. */
    bool listens = link->port && (link->port->listener->queue || !probe);
    int status = listens ? WEFT_OK : WEFT_E_REFUSED;
    if (status == WEFT_OK && !probe)
        status = add_pending_connect(link, peer, connect);
    if (status < 0 || probe)
        send_rejection(link, peer.channel, status, NULL, 0);
    return 0;
}

static void withdraw_connect(struct pending_connect *pending, int status)
{
    request_withdraw(pending->request, status);
    free_pending_connect(pending);
}

/* If the connect is not found, this side's answer has crossed the CANCEL. */
static int accept_on_cancel(struct link *link, const struct control_frame *cancel)
{
    uint32_t peer_id = 0;
    if (cancel->frame.length < sizeof peer_id)
        return link_violation("a cancel is too short");
    memcpy(&peer_id, cancel->payload, sizeof peer_id);
    LIST_FOR_EACH (node, &link->pending_connects) {
        struct pending_connect *pending = CONTAINER_OF(node, struct pending_connect, node);
        if (pending->peer.channel == peer_id) {
            withdraw_connect(pending, WEFT_E_ABORTED);
            break;
        }
    }
    return 0;
}

int accept_request(struct request *request, struct conn *conn, const void *data, size_t length)
{
    struct pending_connect *pending = request->origin;
    struct link *link = pending->link;
    struct channel *channel = NULL;
    int status = channel_create(conn, link, &channel);
    if (!channel)
        return status;
    channel_set_peer(channel, pending->peer, pending->limit, pending->flags);
    free_pending_connect(pending);
    struct conn_params self = { channel->id, conn->domain };
    struct frame frame = { .type = FRAME_ACCEPT,
                           .flags = channel_setup_flags(channel),
                           .channel = channel->peer_id };
    credit_open(channel, &frame);
    link_send_control(link, frame, &self, sizeof self, data, length);
    link_push_setup(link);
    return 0;
}

int reject_request(struct request *request, int status, const void *data, size_t length)
{
    struct pending_connect *pending = request->origin;
    struct link *link = pending->link;
    send_rejection(link, pending->peer.channel, status, data, length);
    free_pending_connect(pending);
    link_push_setup(link);
    return 0;
}

/* ---- The role ---- */

static void uncount_handshake(struct link *link)
{
    if (link->port)
        link->port->handshakes--;
}

static void accept_on_ready(struct link *link)
{
    uncount_handshake(link);
    timer_stop(&link->timer);
}

static int accept_on_control(struct link *link, struct channel *channel,
                             const struct control_frame *control)
{
    (void)channel;
    if (control->frame.type == FRAME_CONNECT)
        return accept_on_connect(link, control);
    if (control->frame.type == FRAME_CANCEL)
        return accept_on_cancel(link, control);
    return link_violation(UNEXPECTED_CONTROL);
}

static void accept_release(struct link *link)
{
    LIST_FOR_EACH (node, &link->pending_connects)
        withdraw_connect(CONTAINER_OF(node, struct pending_connect, node), link->pending_error);
    if (link->handshake)
        uncount_handshake(link);
    handshake_end(link);
}

static const struct link_role listener_role = {
    .serve_handshake = handshake_serve,
    .on_ready = accept_on_ready,
    .on_control = accept_on_control,
    .release = accept_release,
};
