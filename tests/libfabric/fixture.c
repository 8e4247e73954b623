/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens libfabric's objects for a test, and checks completions. */
#include "fixture.h"

void select_provider(void)
{
    setenv("FI_PROVIDER_PATH", PROVIDER_DIR, 1);
    setenv("FI_PROVIDER", "weft", 1);
    setenv("WEFT_INTERFACE", "lo", 1);
}

struct fi_info *hints_new(uint64_t caps)
{
    struct fi_info *hints = fi_allocinfo();

    assert_non_null(hints);
    hints->caps = caps;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    return hints;
}

void node_prepare(struct node *node, enum fi_ep_type type, const char *port)
{
    struct fi_info *hints = hints_new(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV);
    struct fi_cq_attr cq = { .format = node->format ? node->format : FI_CQ_FORMAT_TAGGED,
                             .wait_obj = FI_WAIT_FD };

    hints->ep_attr->type = type;
    hints->domain_attr->threading = node->is_thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
    ok(fi_getinfo(API_VERSION, NULL, port, FI_SOURCE, hints, &node->info));
    fi_freeinfo(hints);
    ok(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
    ok(fi_eq_open(node->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD }, &node->eq, NULL));
    ok(fi_domain(node->fabric, node->info, &node->domain, NULL));
    ok(fi_av_open(node->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &node->av, NULL));
    ok(fi_cq_open(node->domain, &cq, &node->tx, NULL));
    ok(fi_cq_open(node->domain, &cq, &node->rx, NULL));
    ok(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
                    &node->counter, NULL));
}

void node_open_endpoint(struct node *node, struct fi_info *info)
{
    ok(fi_endpoint(node->domain, info, &node->ep, NULL));
    ok(fi_ep_bind(node->ep, info->ep_attr->type == FI_EP_RDM ? &node->av->fid : &node->eq->fid, 0));
    ok(fi_ep_bind(node->ep, &node->tx->fid, FI_TRANSMIT | node->bind_flags));
    ok(fi_ep_bind(node->ep, &node->rx->fid, FI_RECV));
    ok(fi_ep_bind(node->ep, &node->counter->fid, FI_READ | FI_WRITE | node->counted));
    ok(fi_enable(node->ep));
    ok(fi_getname(&node->ep->fid, &node->name, &(size_t){ sizeof node->name }));
}

void node_open(struct node *node)
{
    node_prepare(node, FI_EP_RDM, NULL);
    node_open_endpoint(node, node->info);
}

void node_close(struct node *node)
{
    if (node->ep)
        ok(fi_close(&node->ep->fid));
    ok(fi_close(&node->counter->fid));
    ok(fi_close(&node->rx->fid));
    ok(fi_close(&node->tx->fid));
    ok(fi_close(&node->av->fid));
    ok(fi_close(&node->domain->fid));
    ok(fi_close(&node->eq->fid));
    ok(fi_close(&node->fabric->fid));
    fi_freeinfo(node->info);
    *node = (struct node){ 0 };
}

fi_addr_t node_insert(struct node *node, const struct sockaddr_in *name)
{
    fi_addr_t address;

    assert_int_equal(fi_av_insert(node->av, name, 1, &address, 0, NULL), 1);
    return address;
}

void pair_open(struct node *a, struct node *b)
{
    node_open(a);
    node_open(b);
    node_insert(a, &b->name);
    node_insert(b, &a->name);
}

void pair_close(struct node *a, struct node *b)
{
    node_close(a);
    node_close(b);
}

void node_open_with(struct node *node, struct peer *other)
{
    struct sockaddr_in name;

    node_open(node);
    peer_send(other, &node->name, sizeof node->name);
    peer_receive(other, &name, sizeof name);
    node_insert(node, &name);
}

struct fi_cq_tagged_entry expect_completion(struct fid_cq *cq, const void *context)
{
    struct fi_cq_tagged_entry entry;

    assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS), 1);
    assert_ptr_equal(entry.op_context, context);
    return entry;
}

struct fi_cq_err_entry expect_error(struct fid_cq *cq, const void *context, int error)
{
    struct fi_cq_err_entry entry = { 0 };

    assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS), -FI_EAVAIL);
    assert_int_equal(fi_cq_readerr(cq, &entry, 0), 1);
    assert_ptr_equal(entry.op_context, context);
    assert_int_equal(entry.err, error);
    return entry;
}

void expect_nothing(struct fid_cq *cq)
{
    struct fi_cq_tagged_entry entry;

    assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, QUIET_US / MILLISECOND), -FI_EAGAIN);
}

void await_arrival(struct node *from, struct node *to)
{
    const uint64_t marker = UINT64_C(0xfeed) << 48;

    ok(fi_trecv(to->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, marker, 0, to));
    POST(fi_tinject(from->ep, NULL, 0, 0, marker));
    expect_completion(to->rx, to);
}
