/* SPDX-License-Identifier: BSD-3-Clause */
/* Parses and formats endpoint strings, host names and ports. */
#include "endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>

#include "address.h"

static int fail_invalid(void)
{
    errno = EINVAL;
    return -1;
}

/* ---- Names and numbers ---- */

int pscom_atoport(const char *service, const char *proto)
{
    char *end = NULL;
    long number = strtol(service ? service : "", &end, 0);

    if (!*end)
        return number >= 0 && number <= UINT16_MAX ? htons((uint16_t)number) : fail_invalid();

    struct servent entry, *found = NULL;
    char strings[1024];
    if (proto)
        getservbyname_r(service, proto, &entry, strings, sizeof strings, &found);
    return found ? found->s_port : fail_invalid();
}

int pscom_atoaddr(const char *address, struct in_addr *addr)
{
    struct sockaddr_storage found;

    if (!addr || address_resolve(address ? address : "127.0.0.1", NULL, &found) != 0 ||
        found.ss_family != AF_INET)
        return fail_invalid();
    *addr = ((struct sockaddr_in *)&found)->sin_addr;
    return 0;
}

int pscom_ascii_to_sockaddr_in(const char *host, const char *port, const char *protocol,
                               struct sockaddr_in *addr)
{
    struct sockaddr_in result = { .sin_family = AF_INET };
    int number = host && port && protocol ? pscom_atoport(port, protocol) : -1;

    if (number < 0 || pscom_atoaddr(host, &result.sin_addr) < 0)
        return fail_invalid();
    result.sin_port = (in_port_t)number;
    if (addr)
        *addr = result;
    return 0;
}

/* ---- Endpoints ---- */

void endpoint_set_name(pscom_con_info_t *info, const char *name)
{
    memset(info->name, 0, sizeof info->name);
    memcpy(info->name, name, strnlen(name, sizeof info->name));
}

bool endpoint_parse(const char *text, pscom_con_info_t *info)
{
    char copy[NI_MAXHOST + NI_MAXSERV];
    char *rest = copy;
    struct sockaddr_in address;

    if ((size_t)snprintf(copy, sizeof copy, "%s", text) >= sizeof copy)
        return false;
    const char *host = strsep(&rest, ":");
    const char *port = strsep(&rest, "@");
    if (!port || pscom_ascii_to_sockaddr_in(host, port, "tcp", &address) < 0 || !address.sin_port)
        return false;
    info->node_id = (int)ntohl(address.sin_addr.s_addr);
    info->tcp.portno = ntohs(address.sin_port);
    endpoint_set_name(info, rest ? rest : "");
    return true;
}

const char *endpoint_address(const pscom_con_info_t *info, char address[WEFT_ADDRESS_SIZE])
{
    struct in_addr node = { htonl((uint32_t)info->node_id) };
    char host[INET_ADDRSTRLEN];

    inet_ntop(AF_INET, &node, host, sizeof host);
    snprintf(address, WEFT_ADDRESS_SIZE, "%s:%d", host, info->tcp.portno);
    return address;
}
