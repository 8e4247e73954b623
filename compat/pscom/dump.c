/* SPDX-License-Identifier: BSD-3-Clause */
/* The pscom_dump_*() functions, which print the library's state for debugging. */
#include <inttypes.h>

#include "connection.h"

static size_t count_requests(const struct requests *list)
{
    size_t count = 0;
    for (struct request *at = TAILQ_FIRST(list); at; at = TAILQ_NEXT(at, link))
        count++;
    return count;
}

static size_t count_messages(const struct messages *list)
{
    size_t count = 0;
    for (struct message *at = TAILQ_FIRST(list); at; at = TAILQ_NEXT(at, link))
        count++;
    return count;
}

static void dump_connection(FILE *out, struct connection *con)
{
    weft_conn_info info = { .size = sizeof info };

    fprintf(out, "  connection %s: %s, %s\n", pscom_con_info_str(&con->public.remote_con_info),
            pscom_con_type_str(con->public.type), pscom_con_state_str(con->public.state));
    fprintf(out, "    %zu sends, %zu receives, %zu remote reads, %zu unreceived messages\n",
            count_requests(&con->backlog) + count_requests(&con->sending),
            count_requests(&con->recv_queue.receives), count_requests(&con->awaiting_response),
            count_messages(&con->unexpected) + count_messages(&con->input.parked));
    if (con->conn && weft_conn_query(con->conn, &info) == 0 && *info.why)
        fprintf(out, "    %s: %s\n", info.transport, info.why);
}

void pscom_dump_connection(FILE *out, pscom_connection_t *connection)
{
    if (!connection)
        return;
    library_lock();
    dump_connection(out, connection_of(connection));
    library_unlock();
}

void pscom_dump_reqstat(FILE *out)
{
    library_lock();
    fprintf(out,
            "so far %" PRIu64 " receives, %" PRIu64 " unexpected messages, %" PRIu64 " probes\n",
            library.counts.receives, library.counts.unexpected, library.counts.probes);
    library_unlock();
}

void pscom_dump_info(FILE *out)
{
    fprintf(out, "libpscom on Weft %s\n", weft_version());
    library_lock();
    for (struct sock *sock = TAILQ_FIRST(&library.sockets); sock; sock = TAILQ_NEXT(sock, link)) {
        fprintf(out, "socket %s: %s, %zu receives from any source\n",
                pscom_con_info_str(&sock->public.local_con_info),
                sock->accepting ? "listening" : "not listening",
                count_requests(&sock->recv_queue.receives));
        for (struct connection *con = TAILQ_FIRST(&sock->connections); con;
             con = TAILQ_NEXT(con, link))
            dump_connection(out, con);
    }
    library_unlock();
    pscom_dump_reqstat(out);
}
