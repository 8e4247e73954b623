/* SPDX-License-Identifier: BSD-3-Clause */
/* A socket's mask of the connection types that it allows. */
#include <stdlib.h>

#include "connection.h"
#include "transport.h"

static uint64_t bit_of(pscom_con_type_t type)
{
    return (unsigned)type < 64 ? TYPE_BIT(type) : 0;
}

/* Returns the new mask. */
static uint64_t change_mask(pscom_socket_t *socket, uint64_t keep, uint64_t add)
{
    struct sock *sock = sock_of(socket);

    if (!sock)
        return 0;
    library_lock();
    uint64_t types = sock->types = (sock->types & keep) | add;
    library_unlock();
    return types;
}

void pscom_con_type_mask_all(pscom_socket_t *socket)
{
    change_mask(socket, 0, ALL_TYPES);
}

void pscom_con_type_mask_only(pscom_socket_t *socket, pscom_con_type_t con_type)
{
    change_mask(socket, 0, bit_of(con_type));
}

void pscom_con_type_mask_add(pscom_socket_t *socket, pscom_con_type_t con_type)
{
    change_mask(socket, ALL_TYPES, bit_of(con_type));
}

void pscom_con_type_mask_del(pscom_socket_t *socket, pscom_con_type_t con_type)
{
    change_mask(socket, ~bit_of(con_type), 0);
}

int pscom_con_type_mask_is_set(pscom_socket_t *socket, pscom_con_type_t con_type)
{
    return (change_mask(socket, ALL_TYPES, 0) & bit_of(con_type)) != 0;
}

void *pscom_con_type_mask_backup(pscom_socket_t *socket)
{
    uint64_t *backup = malloc(sizeof *backup);
    if (backup)
        *backup = change_mask(socket, ALL_TYPES, 0);
    return backup;
}

void pscom_con_type_mask_restore(pscom_socket_t *socket, void *con_type_mask_backup)
{
    if (con_type_mask_backup)
        change_mask(socket, 0, *(uint64_t *)con_type_mask_backup);
    free(con_type_mask_backup);
}
