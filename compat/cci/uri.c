/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * URIs. Most are a scheme and an address. An sm URI is a path, which clients may know before its
 * server runs, so it is hashed to one of 2^36 pairs of loopback address and port. The kernel then
 * keeps two servers from one name, and frees the name when its owner dies; no file is involved.
 */
#include "uri.h"

#include "address.h"
#include "log.h"
#include "status.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SM_DIRECTORY "/tmp/cci/sm"

enum {
    SM_FIRST_PORT = 61440, /* above Linux's ephemeral ports */
    SM_PORTS = 4096,
    SM_HOSTS = 0xfffffd, /* 127.0.0.2 to 127.255.255.254 */
    SM_IDS = 1 << 16,    /* ids to try if the program names no service */
};

const char *read_number(const char *text, uint32_t *number)
{
    char *end;
    unsigned long long value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);

    if (!isdigit((unsigned char)*text) || value > UINT32_MAX)
        return NULL;
    *number = (uint32_t)value;
    return end;
}

/* FNV-1a. Repeated and trailing slashes are ignored, as in a file name. */
static uint64_t hash_path(const char *path)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (; *path; path++) {
        if (path[0] != '/' || (path[1] && path[1] != '/'))
            hash = (hash ^ (unsigned char)*path) * UINT64_C(0x100000001b3);
    }
    return hash;
}

static struct sockaddr_storage sm_address(const char *uri)
{
    uint64_t hash = hash_path(uri);
    struct sockaddr_storage address = { 0 };
    const struct sockaddr_in v4 = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)(SM_FIRST_PORT + hash % SM_PORTS)),
        .sin_addr = { htonl((uint32_t)(INADDR_LOOPBACK + 1 + hash / SM_PORTS % SM_HOSTS)) },
    };

    memcpy(&address, &v4, sizeof v4);
    return address;
}

/* ---- Listening ---- */

/* listen_at() and listen_by_name() return a weft_status, not a CCI status. */
static int listen_at(const struct sockaddr_storage *address, weft_queue *queue,
                     weft_listener_info *bound)
{
    const weft_listen_options options = { .size = sizeof options,
                                          .answer_timeout_us = WEFT_FOREVER };
    char text[WEFT_ADDRESS_SIZE];
    weft_listener *listener;

    address_format(address, text);
    *bound = (weft_listener_info){ .size = sizeof *bound };
    int status = weft_listen(queue, text, &options, &listener);
    return status < 0 ? status : weft_listener_query(listener, bound);
}

static int listen_by_name(const char *uri, weft_queue *queue)
{
    const struct sockaddr_storage address = sm_address(uri);
    weft_listener_info bound;

    return listen_at(&address, queue, &bound);
}

static int listen_on_sm(const struct device *device, const char *service, weft_queue *queue,
                        char **uri)
{
    char host[HOST_NAME_MAX + 1] = "";
    uint32_t pid = device->pid;
    uint32_t id = device->first_id;

    if (service) {
        const char *rest = read_number(service, &pid);
        rest = rest && *rest == '/' ? read_number(rest + 1, &id) : NULL;
        if (!rest || *rest) {
            log_error("the service of an sm device is two numbers, 'pid/id', not '%s'", service);
            return CCI_EINVAL;
        }
    }
    gethostname(host, sizeof host - 1);
    for (unsigned tries = service ? 1 : SM_IDS;; id++) {
        char *name;
        if (asprintf(&name, "sm://%s/%s/%u/%u",
                     device->directory ? device->directory : SM_DIRECTORY, host, pid, id) < 0)
            return CCI_ENOMEM;
        int status = listen_by_name(name, queue);
        if (status == WEFT_OK) {
            *uri = name;
            return CCI_SUCCESS;
        }
        free(name);
        if (status != WEFT_E_IN_USE || !--tries) {
            log_error("cannot listen as sm service %u/%u: %s", pid, id,
                      status == WEFT_E_IN_USE ? "it is in use; choose another" : weft_last_error());
            return status_from_native(status);
        }
    }
}

static int listen_on_network(const struct device *device, const char *service, weft_queue *queue,
                             char **uri)
{
    struct sockaddr_storage address = device->address;
    weft_listener_info bound;
    uint32_t port = device->port;
    const char *rest = service ? read_number(service, &port) : "";

    if (!rest || *rest || port > UINT16_MAX) {
        log_error("the service of a %s device is a port, not '%s'", device->api.transport, service);
        return CCI_EINVAL;
    }
    if (address.ss_family == AF_INET)
        ((struct sockaddr_in *)&address)->sin_port = htons((uint16_t)port);
    else
        ((struct sockaddr_in6 *)&address)->sin6_port = htons((uint16_t)port);

    int status = listen_at(&address, queue, &bound);
    if (status < 0) {
        log_error("%s", weft_last_error());
        return status_from_native(status);
    }
    char *name;
    if (asprintf(&name, "%s://%s", device->api.transport, bound.address) < 0)
        return CCI_ENOMEM;
    *uri = name;
    return CCI_SUCCESS;
}

int uri_listen(const struct device *device, const char *service, weft_queue *queue, char **uri)
{
    return device_is_sm(device) ? listen_on_sm(device, service, queue, uri)
                                : listen_on_network(device, service, queue, uri);
}

/* ---- Connecting ---- */

/*
 * Probes with bind(). With SO_REUSEADDR it fails only if a socket listens at the address, and does
 * not block a server that is starting.
 */
static bool has_no_listener(const struct sockaddr_storage *address)
{
    const int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;

    bool unused = setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                  bind(fd, (const struct sockaddr *)address, sizeof(struct sockaddr_in)) == 0;
    close(fd);
    return unused;
}

int uri_to_address(const struct device *device, const char *uri, char address[DIAL_ADDRESS_SIZE])
{
    const char *scheme = device->api.transport;
    size_t length = strlen(scheme);

    if (strncmp(uri, scheme, length) != 0 || strncmp(uri + length, "://", 3) != 0) {
        log_error("an endpoint of device '%s' connects to %s:// URIs, not to '%s'",
                  device->api.name, scheme, uri);
        return CCI_EINVAL;
    }
    if (!device_is_sm(device)) {
        int needed = snprintf(address, DIAL_ADDRESS_SIZE, "%s", uri + length + 3);
        return needed < DIAL_ADDRESS_SIZE ? CCI_SUCCESS : CCI_EINVAL;
    }

    const struct sockaddr_storage target = sm_address(uri);
    if (has_no_listener(&target)) {
        log_debug("nothing listens at %s", uri);
        return EHOSTUNREACH;
    }
    address_format(&target, address);
    return CCI_SUCCESS;
}
