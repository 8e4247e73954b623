/* SPDX-License-Identifier: BSD-3-Clause */
/* The node id: the address by which peers reach this host. */
#include <limits.h>
#include <pscom.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "address.h"
#include "interface.h"
#include "log.h"

static bool address_on(const char *network, struct in_addr *own)
{
    struct in_addr member;
    return pscom_atoaddr(network, &member) == 0 && interface_on_subnet(member, own);
}

static bool address_by_setting(struct in_addr *own)
{
    char *networks = NULL, *rest = NULL;

    pscom_env_get_str(&networks, "PSP_NETWORK");
    if (!networks)
        return false;
    const char *network = strtok_r(networks, ", ", &rest);
    bool any = network != NULL;
    while (network && !address_on(network, own))
        network = strtok_r(NULL, ", ", &rest);
    bool found = network != NULL;
    free(networks);
    if (any && !found)
        log_line(LOG_ERROR, "this host is on none of the networks in PSP_NETWORK; ignoring it");
    return found;
}

/* Many systems map their own name to a loopback address, which no other host can dial. */
static bool address_by_name(struct in_addr *own)
{
    char name[HOST_NAME_MAX + 1] = "";
    struct sockaddr_storage found;

    if (gethostname(name, sizeof name - 1) != 0 || address_resolve(name, NULL, &found) != 0 ||
        found.ss_family != AF_INET || !address_is_local(&found))
        return false;
    own->s_addr = ((struct sockaddr_in *)&found)->sin_addr.s_addr;
    return ntohl(own->s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

static int node_id;

static void find_node_id(void)
{
    struct in_addr own;
    if (!address_by_setting(&own) && !address_by_name(&own))
        interface_address("", &own);
    node_id = (int)ntohl(own.s_addr);
}

int pscom_get_nodeid(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_node_id);
    return node_id;
}
