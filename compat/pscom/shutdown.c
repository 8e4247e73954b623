/* SPDX-License-Identifier: BSD-3-Clause */
/* Closes sockets: at pscom_close_socket(), and when the process exits. */
#include <stdlib.h>
#include <time.h>

#include "background.h"
#include "connection.h"
#include "settings.h"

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
    listen_close(sock);
    /* Repeat every step, because callbacks may open connections and post receives meanwhile. */
    do {
        release_connections(sock);
        request_fail_all(&sock->recv_queue.receives);
        if (limit != WEFT_FOREVER && monotonic_us() - last_progress >= limit)
            abandon_connections(sock);
        if (progress(TAILQ_EMPTY(&sock->connections) ? 0 : limit))
            last_progress = monotonic_us();
    } while (!TAILQ_EMPTY(&sock->connections) || !TAILQ_EMPTY(&sock->recv_queue.receives));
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

/* False if the lock stays held for a second, as when recv_accept or default_recv calls exit(). */
static bool lock_is_available(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (pthread_mutex_timedlock(&library.mutex, &limit) != 0)
        return false;
    pthread_mutex_unlock(&library.mutex);
    return true;
}

void shutdown_at_exit(void)
{
    if (!lock_is_available() || library.matching)
        return;
    pscom_close_socket(NULL);
    library_lock();
    if (library.context)
        weft_close(library.context);
    library.context = NULL;
    library.queue = NULL;
    library.pool = NULL;
    library_unlock();
}
