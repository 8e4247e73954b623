/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds an interface's RDMA device in sysfs. */
#include "rdma_device.h"

#include <glob.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#define DEVICES "/sys/class/infiniband/"

static bool file_holds_name(const char *path, const char *name)
{
    char line[IF_NAMESIZE + 1] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    bool has_line = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return has_line && strcmp(line, name) == 0;
}

/*
 * A RoCE port's GID table names its network interface. A software device, such as Soft-RoCE, can be
 * found in no other way.
 */
static bool find_by_port(const char *interface, char name[RDMA_DEVICE_NAME_SIZE])
{
    glob_t ports;
    bool found = false;

    if (glob(DEVICES "*/ports/*/gid_attrs/ndevs/0", 0, NULL, &ports) != 0)
        return false;
    for (size_t i = 0; i < ports.gl_pathc && !found; i++) {
        const char *device = ports.gl_pathv[i] + strlen(DEVICES);
        found = file_holds_name(ports.gl_pathv[i], interface);
        if (found)
            snprintf(name, RDMA_DEVICE_NAME_SIZE, "%.*s", (int)strcspn(device, "/"), device);
    }
    globfree(&ports);
    return found;
}

/*
 * Finds the first path that matches /sys/class/net/<interface>/<prefix>*, and writes the part that
 * the star matched to `rest`.
 */
static bool find_entry(const char *interface, const char *prefix, char rest[RDMA_DEVICE_NAME_SIZE])
{
    char pattern[128];
    glob_t paths;

    int length = snprintf(pattern, sizeof pattern, "/sys/class/net/%s/%s*", interface, prefix);
    if (glob(pattern, 0, NULL, &paths) != 0)
        return false;
    snprintf(rest, RDMA_DEVICE_NAME_SIZE, "%s", paths.gl_pathv[0] + length - 1);
    globfree(&paths);
    return true;
}

bool rdma_device_of(const char *interface, char name[RDMA_DEVICE_NAME_SIZE])
{
    char at[RDMA_DEVICE_NAME_SIZE];

    /* Strip an address label ("eth0:1"), then descend from a VLAN or bond to its lower device. */
    snprintf(at, sizeof at, "%.*s", (int)strcspn(interface, ":"), interface);
    while (!find_by_port(at, name) && !find_entry(at, "device/infiniband/", name))
        if (!find_entry(at, "lower_", at))
            return false;
    return true;
}
