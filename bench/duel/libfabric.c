/* SPDX-License-Identifier: BSD-3-Clause */
/* The duel's endpoint for libfabric: a reliable datagram endpoint of its shm or tcp provider. */
#include "rivals.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_ADDRESS = 256, ENTRY_BATCH = 16 };

static struct fid_ep *ep;
static struct fid_cq *cq;
static fi_addr_t peer;
static size_t inject_size;
static struct completions done;

static ssize_t must_work(ssize_t result)
{
    if (result < 0)
        errx(1, "libfabric: %s", fi_strerror((int)-result));
    return result;
}

static void poll_libfabric(struct endpoint *endpoint)
{
    struct fi_cq_entry entries[ENTRY_BATCH];
    ssize_t count = fi_cq_read(cq, entries, ENTRY_BATCH);
    if (count == -FI_EAGAIN)
        return;
    must_work(count);
    for (ssize_t i = 0; i < count; i++)
        *(bool *)entries[i].op_context = true;
    count_done(done.sends, &endpoint->sent);
    count_done(done.receives, &endpoint->received);
}

/* An inject is the quickest send, and is complete when it returns. */
static void send_by_libfabric(struct endpoint *endpoint, void *data, size_t length)
{
    bool *flag = &done.sends[(endpoint->sends - 1) % MAX_WINDOW];
    bool injects = length <= inject_size;
    ssize_t result;
    while ((result = injects ? fi_inject(ep, data, length, peer)
                             : fi_send(ep, data, length, NULL, peer, flag)) == -FI_EAGAIN)
        poll_libfabric(endpoint);
    must_work(result);
    *flag = injects;
    count_done(done.sends, &endpoint->sent);
}

static void receive_by_libfabric(struct endpoint *endpoint, void *data, size_t length)
{
    bool *flag = &done.receives[(endpoint->receives - 1) % MAX_WINDOW];
    must_work(fi_recv(ep, data, length, NULL, FI_ADDR_UNSPEC, flag));
}

static struct fi_info *find_provider(enum transport transport)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR; /* shm needs it for cross-memory attach */
    hints->fabric_attr->prov_name = strdup(transport == SHM ? "shm" : "tcp");
    setenv("FI_PROVIDER", transport == SHM ? "shm" : "tcp,ofi_rxm", true);
    must_work(fi_getinfo(FI_VERSION(1, 17), transport == TCP ? "127.0.0.1" : NULL, NULL,
                         transport == TCP ? FI_SOURCE : 0, hints, &info));
    fi_freeinfo(hints);
    return info;
}

static struct fid_av *open_own_end(struct fi_info *info)
{
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    must_work(fi_fabric(info->fabric_attr, &fabric, NULL));
    must_work(fi_domain(fabric, info, &domain, NULL));
    must_work(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
    must_work(
        fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &cq, NULL));
    must_work(fi_endpoint(domain, info, &ep, NULL));
    must_work(fi_ep_bind(ep, &av->fid, 0));
    must_work(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    must_work(fi_enable(ep));
    inject_size = info->tx_attr->inject_size;
    return av;
}

/*
 * The processes end by a signal, which would leave the shm provider's file behind. It can go once a
 * message each way has shown that the peer has mapped it.
 */
static void remove_shm_file(struct endpoint *endpoint, const char *address)
{
    static char sent, received;
    endpoint->sends = endpoint->receives = 1;
    receive_by_libfabric(endpoint, &received, 1);
    send_by_libfabric(endpoint, &sent, 1);
    while (!endpoint->received || !endpoint->sent)
        poll_libfabric(endpoint);
    check_system(shm_unlink(address + strlen("fi_shm://")) == 0, address);
}

struct endpoint *open_libfabric(enum transport transport)
{
    static struct endpoint endpoint = { send_by_libfabric, receive_by_libfabric, poll_libfabric };
    char own[MAX_ADDRESS] = "", other[MAX_ADDRESS];
    struct fid_av *av = open_own_end(find_provider(transport));
    must_work(fi_getname(&ep->fid, own, &(size_t){ sizeof own }));
    send_to_peer(own, sizeof own);
    receive_from_peer(other, sizeof other);
    must_work(fi_av_insert(av, other, 1, &peer, 0, NULL) == 1 ? 0 : -FI_EADDRNOTAVAIL);
    if (transport == SHM)
        remove_shm_file(&endpoint, own);
    return &endpoint;
}

void describe_libfabric(void)
{
    printf("about\tlibfabric\t%u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
}
