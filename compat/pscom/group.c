/* SPDX-License-Identifier: BSD-3-Clause */
/* Groups: broadcast down a binomial tree, and a dissemination barrier. */
#include <stdlib.h>

#include "connection.h"
#include "log.h"

struct PSCOM_group {
    LIST_ENTRY(PSCOM_group) link;
    uint32_t id, rank, size;
    pscom_connection_t *members[];
};

enum { MAX_CHILDREN = 32 };

static pscom_group_t *find_group(struct sock *sock, uint32_t id)
{
    pscom_group_t *group = LIST_FIRST(&sock->groups);
    while (group && group->id != id)
        group = LIST_NEXT(group, link);
    return group;
}

static bool has_all_members(uint32_t rank, uint32_t size, pscom_connection_t **connections)
{
    for (uint32_t i = 0; connections && i < size; i++)
        if (!connections[i] && i != rank)
            return false;
    return connections && rank < size;
}

pscom_group_t *pscom_group_open(pscom_socket_t *socket, uint32_t group_id, uint32_t my_grank,
                                uint32_t group_size, pscom_connection_t **connections)
{
    size_t members = group_size * sizeof(pscom_connection_t *);

    if (!socket || !has_all_members(my_grank, group_size, connections)) {
        log_line(LOG_ERROR, "a group needs a socket, a rank below its size, and all connections");
        return NULL;
    }
    pscom_group_t *group = malloc(sizeof *group + members);
    if (!group)
        return NULL;
    *group = (pscom_group_t){ .id = group_id, .rank = my_grank, .size = group_size };
    memcpy(group->members, connections, members);

    library_lock();
    bool unique = !find_group(sock_of(socket), group_id);
    if (unique)
        LIST_INSERT_HEAD(&sock_of(socket)->groups, group, link);
    library_unlock();
    if (unique)
        return group;
    log_line(LOG_ERROR, "the socket has a group %u already; choose another id", group_id);
    free(group);
    return NULL;
}

void pscom_group_close(pscom_group_t *group)
{
    if (!group)
        return;
    library_lock();
    if (group->link.le_prev)
        LIST_REMOVE(group, link);
    library_unlock();
    free(group);
}

void group_detach_all(struct sock *sock)
{
    for (pscom_group_t *group = LIST_FIRST(&sock->groups); group; group = LIST_NEXT(group, link))
        group->link.le_prev = NULL;
}

pscom_group_t *pscom_group_find(pscom_socket_t *socket, uint32_t group_id)
{
    library_lock();
    pscom_group_t *group = socket ? find_group(sock_of(socket), group_id) : NULL;
    library_unlock();
    return group;
}

uint32_t pscom_group_get_id(pscom_group_t *group)
{
    return group->id;
}

/* ---- Messages between members ---- */

static int is_for_group(pscom_request_t *request, pscom_connection_t *connection,
                        pscom_header_net_t *header)
{
    const pscom_xheader_bcast_t *sent = xheader_of(header);

    (void)connection;
    return header->xheader_len >= sizeof *sent && sent->group_id == request->xheader.bcast.group_id;
}

/*
 * Creates a copy of `model` for the member `distance` ranks after this one, modulo the group's
 * size. Logs and returns null if out of memory.
 */
static struct request *create_step(const pscom_group_t *group, const pscom_request_t *model,
                                   uint64_t distance)
{
    struct request *step = request_create(&model->xheader, model->xheader_len, 0);

    if (step) {
        pscom_req_prepare(&step->public, group->members[(group->rank + distance) % group->size],
                          model->data, model->data_len, NULL, model->xheader_len);
        step->public.ops.recv_accept = is_for_group;
    }
    return step;
}

static struct request *send_step(const pscom_group_t *group, const pscom_request_t *model,
                                 uint64_t distance, enum message_type type)
{
    struct request *step = create_step(group, model, distance);
    if (step)
        send_post(step, type);
    return step;
}

/* Waits for a step and frees it. Returns its ERROR and TRUNCATED bits. */
static pscom_req_state_t end_step(struct request *step)
{
    if (!step)
        return PSCOM_REQ_STATE_ERROR;
    request_wait(step);
    pscom_req_state_t bits =
        step->public.state & (PSCOM_REQ_STATE_ERROR | PSCOM_REQ_STATE_TRUNCATED);
    request_destroy(step);
    return bits;
}

/*
 * Receives into `model` from the member `distance` ranks before this one. A nonzero bcast_arg1
 * reports a failure to the following members, so that none waits for ever.
 */
static pscom_req_state_t receive_step(const pscom_group_t *group, pscom_request_t *model,
                                      uint64_t distance, enum message_type type)
{
    struct request *step = create_step(group, model, group->size - distance);

    if (step) {
        receive_post(step, type);
        request_wait(step);
        model->header = step->public.header;
        memcpy(&model->xheader, &step->public.xheader, model->xheader_len);
    }
    pscom_req_state_t bits =
        end_step(step) | (model->xheader.bcast.bcast_arg1 ? PSCOM_REQ_STATE_ERROR : 0);
    model->xheader.bcast.bcast_arg1 = bits != 0;
    return bits;
}

/* ---- Broadcast ---- */

static pscom_req_state_t broadcast_down_tree(const pscom_group_t *group, pscom_request_t *request)
{
    uint32_t root = request->xheader.bcast.bcast_root;
    uint64_t place = ((uint64_t)group->rank + group->size - root) % group->size;
    struct request *sends[MAX_CHILDREN];
    size_t count = 0;
    pscom_req_state_t bits = 0;

    /*
     * `place` is the rank relative to the root. Its lowest set bit is the distance to the parent,
     * and each lower power of two is the distance to a child.
     */
    uint64_t reach = place ? place & -place : UINT64_C(1) << MAX_CHILDREN;
    size_t room = request->data_len;
    request->xheader.bcast.bcast_arg1 = 0;
    if (place) {
        bits = receive_step(group, request, reach, MESSAGE_BCAST);
        request->data_len = bits ? 0 : request->header.data_len;
    }
    for (uint64_t distance = reach / 2; distance; distance /= 2)
        if (place + distance < group->size)
            sends[count++] = send_step(group, request, distance, MESSAGE_BCAST);
    request->data_len = room;
    while (count)
        bits |= end_step(sends[--count]);
    return bits;
}

static bool can_broadcast(const pscom_group_t *group, const pscom_request_t *request)
{
    if (group && request->xheader_len >= sizeof request->xheader.bcast &&
        request->xheader.bcast.bcast_root < group->size)
        return true;
    log_line(LOG_ERROR, "a broadcast needs an open group, a root in it, and an xheader_len that "
                        "includes xheader.bcast");
    return false;
}

/* False if the request was refused. */
static bool run_broadcast(const pscom_group_t *group, struct request *request)
{
    pscom_request_t *public = &request->public;

    request_set_state(request, PSCOM_REQ_STATE_RECV_REQUEST | PSCOM_REQ_STATE_POSTED);
    if (!can_broadcast(group, public) || !request_is_valid(request)) {
        public->connection = NULL; /* unused by a broadcast, so it may be stale */
        refuse_request(request);
        return false;
    }
    pscom_req_state_t bits = broadcast_down_tree(group, public);
    if (bits)
        log_line(LOG_ERROR,
                 "a broadcast in group %u failed: a member has gone, or has too short a "
                 "buffer",
                 group->id);
    request_complete(request, bits);
    return true;
}

void pscom_post_bcast(pscom_request_t *request)
{
    if (!request_may_post(request, __func__))
        return;
    pscom_group_t *group = pscom_group_find(request->socket, request->xheader.bcast.group_id);
    library_lock();
    run_broadcast(group, request_of(request));
    library_leave();
}

void pscom_bcast(pscom_group_t *group, unsigned bcast_root, void *xheader, size_t xheader_len,
                 void *data, size_t data_len)
{
    size_t length = xheader ? xheader_len : 0;
    struct request *request = request_create(NULL, sizeof(pscom_xheader_bcast_t) + length, 0);

    if (!request)
        return;
    pscom_request_t *public = &request->public;
    char *user = (char *)&public->xheader + sizeof public->xheader.bcast;
    public->xheader.bcast.group_id = group ? group->id : 0;
    public->xheader.bcast.bcast_root = bcast_root;
    public->data = data;
    public->data_len = data_len;
    copy_bytes(user, xheader, length);

    library_lock();
    if (!run_broadcast(group, request))
        refusal_escalate(); /* the request is internal, so its error is invisible */
    library_leave();
    if (group && bcast_root != group->rank)
        copy_bytes(xheader, user, length);
    request_destroy(request);
}

/* ---- Barrier ---- */

void pscom_barrier(pscom_group_t *group)
{
    if (!group)
        return;
    pscom_request_t model = { .xheader_len = sizeof model.xheader.bcast,
                              .xheader.bcast.group_id = group->id };
    pscom_req_state_t bits = 0;

    library_lock();
    for (uint64_t distance = 1; distance < group->size; distance *= 2) {
        model.xheader.bcast.bcast_arg1 = bits != 0;
        struct request *send = send_step(group, &model, distance, MESSAGE_BARRIER);
        bits |= receive_step(group, &model, distance, MESSAGE_BARRIER);
        bits |= end_step(send);
    }
    library_leave();
    if (bits)
        log_line(LOG_ERROR, "a barrier in group %u failed: a member has gone", group->id);
}
