/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes a socket's listener, and switches accepting on and off. */
#include <errno.h>

#include "connection.h"
#include "log.h"
#include "transport.h"

void listen_close(struct sock *sock)
{
    if (!sock->listener)
        return;
    weft_listener_close(sock->listener);
    handshake_reject_pending(sock);
    sock->listener = NULL;
    sock->public.listen_portno = -1;
}

static pscom_err_t open_listener(struct sock *sock, int port)
{
    /* No timeout: an on-demand dial must wait for as long as this process computes. */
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
        errno = transport_errno(status);
        return PSCOM_ERR_STDERROR;
    }
    weft_listener_query(listener, &info);
    listen_close(sock);
    sock->listener = listener;
    sock->public.listen_portno = sock->public.local_con_info.tcp.portno = (int)info.port;
    return PSCOM_SUCCESS;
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
    /* Pending requests are accepted by the next progress, where programs expect con_accept. */
    library_notify();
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
