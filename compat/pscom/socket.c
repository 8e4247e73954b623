/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and names sockets. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "connection.h"
#include "endpoint.h"
#include "log.h"
#include "transport.h"

static bool prepare_socket_open(uint64_t flags)
{
    bool intra_job = flags & PSCOM_SOCK_FLAG_INTRA_JOB;
    bool inter_job = flags & PSCOM_SOCK_FLAG_INTER_JOB;

    if (intra_job == inter_job)
        log_line(LOG_ALWAYS, "a socket takes either PSCOM_SOCK_FLAG_INTRA_JOB or _INTER_JOB");
    else if (intra_job && intra_job_socket())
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
    TAILQ_INIT(&sock->recv_queue.receives);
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
    bool allowed = prepare_socket_open(socket_flags);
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
