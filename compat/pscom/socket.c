/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets: opening, naming, listening and closing. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "background.h"
#include "connection.h"
#include "endpoint.h"
#include "log.h"
#include "settings.h"
#include "transport.h"

struct sock *socket_of_job(void)
{
    struct sock *sock = TAILQ_FIRST(&library.sockets);
    while (sock && !sock->intra_job)
        sock = TAILQ_NEXT(sock, link);
    return sock;
}

static bool may_open(uint64_t flags)
{
    bool intra_job = flags & PSCOM_SOCK_FLAG_INTRA_JOB;
    bool inter_job = flags & PSCOM_SOCK_FLAG_INTER_JOB;

    if (intra_job == inter_job)
        log_line(LOG_ALWAYS, "a socket takes either PSCOM_SOCK_FLAG_INTRA_JOB or _INTER_JOB");
    else if (intra_job && socket_of_job())
        log_line(LOG_ALWAYS, "there is an INTRA_JOB socket already; close it, or use "
                             "PSCOM_SOCK_FLAG_INTER_JOB");
    else if (library_start())
        return true;
    errno = EINVAL;
    return false;
}

pscom_socket_t *pscom_open_socket(size_t userdata_size, size_t connection_userdata_size,
                                  int local_rank, uint64_t socket_flags)
{
    char name[sizeof "p-2147483648"];

    pscom_init(PSCOM_VERSION);
    struct sock *sock = calloc(1, sizeof *sock + pscom_min(userdata_size, SIZE_MAX / 4));
    if (!sock)
        return NULL;
    TAILQ_INIT(&sock->connections);
    TAILQ_INIT(&sock->audience.receives);
    sock->intra_job = socket_flags & PSCOM_SOCK_FLAG_INTRA_JOB;
    sock->types = ALL_TYPES;
    sock->public.listen_portno = -1;
    sock->public.userdata_size = userdata_size;
    sock->public.connection_userdata_size = connection_userdata_size;
    sock->public.local_con_info.node_id = pscom_get_nodeid();
    sock->public.local_con_info.rank = local_rank;
    snprintf(name, sizeof name, "p%d", getpid());
    endpoint_set_name(&sock->public.local_con_info, name);

    library_lock();
    bool allowed = may_open(socket_flags);
    if (allowed)
        TAILQ_INSERT_TAIL(&library.sockets, sock, link);
    library_unlock();
    if (allowed)
        return &sock->public;
    free(sock);
    return NULL;
}

void pscom_socket_set_name(pscom_socket_t *socket, const char *name)
{
    if (!socket || !name)
        return;
    library_lock();
    endpoint_set_name(&socket->local_con_info, name);
    log_set_name(name);
    library_unlock();
}

pscom_err_t pscom_socket_get_ep_str(pscom_socket_t *socket, char **ep_str)
{
    char address[WEFT_ADDRESS_SIZE];

    if (!socket || !ep_str || socket->listen_portno < 0) {
        errno = EINVAL;
        return PSCOM_ERR_STDERROR;
    }
    const pscom_con_info_t *info = &socket->local_con_info;
    int length = asprintf(ep_str, "%s@%.8s", endpoint_address(info, address), info->name);
    return length < 0 ? PSCOM_ERR_STDERROR : PSCOM_SUCCESS;
}

void pscom_socket_free_ep_str(char *ep_str)
{
    free(ep_str);
}

/* ---- Listening ---- */

static void close_listener(struct sock *sock)
{
    if (!sock->listener)
        return;
    weft_listener_close(sock->listener);
    handshake_reject_callers(sock);
    sock->listener = NULL;
    sock->public.listen_portno = -1;
}

static pscom_err_t open_listener(struct sock *sock, int port)
{
    /* A peer that dials on demand must wait for as long as this process computes. */
    weft_listen_options options = { .size = sizeof options,
                                    .user = sock,
                                    .answer_timeout_us = WEFT_FOREVER };
    weft_listener_info info = { .size = sizeof info };
    weft_listener *listener = NULL;
    char address[WEFT_ADDRESS_SIZE];

    snprintf(address, sizeof address, "0.0.0.0:%d", port == PSCOM_ANYPORT ? 0 : port);
    int status = weft_listen(library.queue, address, &options, &listener);
    if (status < 0) {
        log_line(LOG_ERROR, "cannot listen on port %d: %s", port, weft_last_error());
        errno = socket_errno(status);
        return PSCOM_ERR_STDERROR;
    }
    weft_listener_query(listener, &info);
    close_listener(sock);
    sock->listener = listener;
    sock->public.listen_portno = sock->public.local_con_info.tcp.portno = (int)info.port;
    return PSCOM_SUCCESS;
}

int socket_errno(int status)
{
    switch (status) {
    case WEFT_E_IN_USE:
        return EADDRINUSE;
    case WEFT_E_ADDRESS:
        return EINVAL;
    case WEFT_E_NO_MEMORY:
        return ENOMEM;
    case WEFT_E_NO_FILES:
        return EMFILE;
    case WEFT_E_REFUSED:
    case WEFT_E_DENIED:
    case WEFT_E_REJECTED:
        return ECONNREFUSED;
    case WEFT_E_UNREACHABLE:
        return EHOSTUNREACH;
    case WEFT_E_TIMEOUT:
        return ETIMEDOUT;
    case WEFT_E_NO_TRANSPORT:
        return ENOPROTOOPT;
    case WEFT_E_PROTOCOL:
        return EPROTO;
    default:
        return EIO;
    }
}

static pscom_err_t choose_port(struct sock *sock, int port)
{
    if (sock->listener && (port == PSCOM_ANYPORT || port == sock->public.listen_portno))
        return PSCOM_SUCCESS;
    if (sock->accepting) {
        log_line(LOG_ERROR, "cannot listen on port %d as well as on %d; stop listening first", port,
                 sock->public.listen_portno);
        return PSCOM_ERR_ALREADY;
    }
    if (port == PSCOM_LISTEN_FD0) {
        log_line(LOG_ERROR, "cannot listen on descriptor 0; give a port, or PSCOM_ANYPORT");
        return PSCOM_NOT_IMPLEMENTED;
    }
    return open_listener(sock, port);
}

static void set_accepting(pscom_socket_t *socket, bool accepting)
{
    struct sock *sock = sock_of(socket);

    if (!sock)
        return;
    library_lock();
    sock->accepting = accepting && sock->listener;
    /* Waiting callers are let in by the next progress, where programs expect con_accept. */
    library_announce();
    library_unlock();
}

pscom_err_t pscom_listen(pscom_socket_t *socket, int portno)
{
    if (!socket)
        return PSCOM_ERR_INVALID;
    library_lock();
    pscom_err_t result = choose_port(sock_of(socket), portno);
    library_unlock();
    if (result == PSCOM_SUCCESS)
        set_accepting(socket, true);
    return result;
}

void pscom_stop_listen(pscom_socket_t *socket)
{
    set_accepting(socket, false);
}

void pscom_suspend_listen(pscom_socket_t *socket)
{
    set_accepting(socket, false);
}

void pscom_resume_listen(pscom_socket_t *socket)
{
    set_accepting(socket, true);
}

int pscom_get_portno(pscom_socket_t *socket)
{
    return socket ? socket->listen_portno : -1;
}

/* ---- Closing ---- */

static void release_connections(struct sock *sock)
{
    struct connection *next = NULL;

    for (struct connection *con = TAILQ_FIRST(&sock->connections); con; con = next) {
        next = TAILQ_NEXT(con, link);
        if (con->released || connection_can_receive(con))
            connection_release(con);
        else
            connection_orphan(con);
    }
}

static void abandon_connections(struct sock *sock)
{
    for (struct connection *con = NULL; (con = TAILQ_FIRST(&sock->connections));)
        connection_break(con, "it did not close within PSP_SHUTDOWN_TIMEOUT");
}

static void close_socket(struct sock *sock)
{
    int64_t limit = settings.shutdown_limit, last_progress = monotonic_us();

    TAILQ_REMOVE(&library.sockets, sock, link);
    close_listener(sock);
    /* All in the loop, because callbacks may open connections and post receives meanwhile. */
    do {
        release_connections(sock);
        request_fail_all(&sock->audience.receives);
        if (limit != WEFT_FOREVER && monotonic_us() - last_progress >= limit)
            abandon_connections(sock);
        if (progress(TAILQ_EMPTY(&sock->connections) ? 0 : limit))
            last_progress = monotonic_us();
    } while (!TAILQ_EMPTY(&sock->connections) || !TAILQ_EMPTY(&sock->audience.receives));
    group_detach_all(sock);
    free(sock);
}

void pscom_close_socket(pscom_socket_t *socket)
{
    library_lock();
    if (socket)
        close_socket(sock_of(socket));
    while (!socket && !TAILQ_EMPTY(&library.sockets))
        close_socket(TAILQ_FIRST(&library.sockets));
    library_leave();
}
