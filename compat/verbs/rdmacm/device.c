/* SPDX-License-Identifier: BSD-3-Clause */
/* The device context and the default PD, which all ids of the process share and nobody frees. */
#include "cm.h"

#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_context *shared_context;
static struct ibv_pd *default_pd;

void device_forget(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    shared_context = NULL;
    default_pd = NULL;
}

/*
 * Returns the context, and stores the PD unless `pd` is null: making one starts a thread. After a
 * failure the context or the PD is null, and errno is set.
 */
static struct ibv_context *get_shared(struct ibv_pd **pd)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&mutex);
    struct ibv_device **devices = shared_context ? NULL : ibv_get_device_list(NULL);
    if (devices) {
        shared_context = ibv_open_device(devices[0]);
        ibv_free_device_list(devices);
    }
    struct ibv_context *context = shared_context;
    if (pd && context && !default_pd)
        default_pd = ibv_alloc_pd(context);
    if (pd)
        *pd = default_pd;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancel_state, NULL);
    return context;
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
    struct ibv_context *context = get_shared(NULL);
    struct ibv_context **list = context ? calloc(2, sizeof *list) : NULL;

    if (list)
        list[0] = context;
    if (num_devices)
        *num_devices = list != NULL;
    return list;
}

void rdma_free_devices(struct ibv_context **list)
{
    free(list);
}

/* An address that is no GID, such as 127.0.0.2, gets the main one. */
int device_attach(struct id *id)
{
    struct rdma_addr *route = &id->cm.route.addr;
    const union ibv_gid wanted = gid_of(&route->src_addr);
    struct ibv_pd *pd;
    struct ibv_context *context = get_shared(&pd);

    if (!pd)
        return errno;
    id->cm.verbs = context;
    id->cm.port_num = PORT_NUMBER;
    if (!id->cm.pd)
        id->cm.pd = pd;
    id->sgid_index = GID_TABLE_SIZE;
    do
        ibv_query_gid(context, PORT_NUMBER, --id->sgid_index, &id->own.gid);
    while (id->sgid_index && !gid_equal(&id->own.gid, &wanted));
    route->addr.ibaddr.sgid = id->own.gid;
    route->addr.ibaddr.pkey = DEFAULT_PKEY;
    return 0;
}
