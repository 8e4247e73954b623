/* SPDX-License-Identifier: BSD-3-Clause */
/* The list of devices, which holds weft0 alone, and the device's attributes. */
#include "adapter.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NO_VENDOR = 0xffffff }; /* programs choose their code by a real vendor's id */

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **list = port_load() ? NULL : calloc(2, sizeof *list);

    if (list)
        list[0] = the_device;
    if (num_devices)
        *num_devices = list != NULL;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

/* The kernel has no index for this device. */
int ibv_get_device_index(struct ibv_device *device)
{
    (void)device;
    return -1;
}

/* A locally administered GUID, which ends in the main IPv4 address. */
__be64 ibv_get_device_guid(struct ibv_device *device)
{
    (void)device;
    return the_port.gids[0].gid.global.interface_id | htobe64(UINT64_C(0x02) << 56);
}

int device_query(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                 struct ibv_device_attr_ex *attr, size_t size)
{
    const unsigned capabilities =
        IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN;
    const struct ibv_device_attr_ex all = {
        .orig_attr = {
            .fw_ver = WEFT_VERSION,
            .node_guid = ibv_get_device_guid(the_device),
            .sys_image_guid = ibv_get_device_guid(the_device),
            .max_mr_size = INT64_MAX,
            .page_size_cap = ~UINT64_C(0xfff),
            .vendor_id = NO_VENDOR,
            .max_qp = MAX_OBJECTS,
            .max_qp_wr = MAX_WR,
            .device_cap_flags = capabilities,
            .max_sge = MAX_SGE,
            .max_sge_rd = MAX_SGE,
            .max_cq = MAX_OBJECTS,
            .max_cqe = MAX_CQE,
            .max_mr = MAX_OBJECTS,
            .max_pd = MAX_OBJECTS,
            .max_qp_rd_atom = MAX_RD_ATOMIC,
            .max_res_rd_atom = MAX_RD_ATOMIC * MAX_OBJECTS,
            .max_qp_init_rd_atom = MAX_RD_ATOMIC,
            .atomic_cap = IBV_ATOMIC_HCA,
            .max_ah = MAX_OBJECTS,
            .max_srq = MAX_OBJECTS,
            .max_srq_wr = MAX_WR,
            .max_srq_sge = MAX_SGE,
            .max_pkeys = 1,
            .phys_port_cnt = 1,
        },
        .device_cap_flags_ex = capabilities,
        .phys_port_cnt_ex = 1,
    };
    int error = port_check(context, PORT_NUMBER);

    (void)input;
    if (!error)
        copy_sized(attr, size, &all, sizeof all);
    return error;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    return device_query(context, NULL, (struct ibv_device_attr_ex *)device_attr,
                        sizeof *device_attr);
}

/* No memory is pinned, so fork() needs no preparation. */
int ibv_fork_init(void)
{
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

EXPORT int ibv_dontfork_range(void *base, size_t size);
EXPORT int ibv_dofork_range(void *base, size_t size) __attribute__((alias("ibv_dontfork_range")));

int ibv_dontfork_range(void *base, size_t size)
{
    (void)base, (void)size;
    return 0;
}

EXPORT const char *ibv_get_sysfs_path(void);

const char *ibv_get_sysfs_path(void)
{
    return "/sys";
}

/* Reads the file's first line. Returns its length, or -1. */
EXPORT int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size);

int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", dir, file);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return -1;
    bool has_line = fgets(buf, size < INT_MAX ? (int)size : INT_MAX, stream);
    fclose(stream);
    if (!has_line)
        return -1;
    buf[strcspn(buf, "\n")] = '\0';
    return (int)strlen(buf);
}
