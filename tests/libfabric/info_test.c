/* SPDX-License-Identifier: BSD-3-Clause */
/* What fi_getinfo() answers to each client's hints; the choice of address; address vectors. */
#include "fixture.h"

#include <arpa/inet.h>

/* Frees the hints. Null if the provider has no answer. */
static struct fi_info *ask(uint32_t version, struct fi_info *hints)
{
    struct fi_info *info = NULL;
    int error = fi_getinfo(version, NULL, NULL, 0, hints, &info);

    fi_freeinfo(hints);
    assert_true(error == 0 || error == -FI_ENODATA);
    return info;
}

static void the_hints_of_open_mpi_are_met(void)
{
    const uint64_t caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;
    struct fi_info *hints = hints_new(caps);

    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->domain_attr->mr_mode = 0;
    hints->domain_attr->cq_data_size = 4;
    hints->domain_attr->av_type = FI_AV_MAP;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    struct fi_info *info = ask(FI_VERSION(1, 5), hints);
    assert_string_equal(info->fabric_attr->prov_name, "weft");
    assert_null(info->next);
    assert_int_equal(info->caps & (caps | FI_RMA), caps);
    assert_int_equal(info->mode, 0);
    assert_int_equal(info->domain_attr->mr_mode, 0);
    assert_int_equal(info->domain_attr->av_type, FI_AV_MAP);
    assert_true(info->ep_attr->mem_tag_format >> 63);
    fi_freeinfo(info);
}

static void mpich_can_ask_again_for_what_it_got_without_hints(void)
{
    struct fi_info *first = ask(API_VERSION, NULL);
    struct fi_info *hints = hints_new(first->caps);

    for (struct fi_info *each = first; each; each = each->next)
        assert_string_equal(each->fabric_attr->prov_name, "weft"); /* not under ofi_rxm */
    hints->tx_attr->msg_order = first->tx_attr->msg_order;
    hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    hints->domain_attr->mr_mode = first->domain_attr->mr_mode;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    struct fi_info *info = ask(API_VERSION, hints);
    assert_int_equal(~info->caps & (FI_RMA | FI_ATOMIC | FI_MULTI_RECV | FI_DIRECTED_RECV), 0);
    assert_int_equal(info->domain_attr->threading, FI_THREAD_DOMAIN);
    assert_true(info->tx_attr->op_flags & FI_DELIVERY_COMPLETE);
    fi_freeinfo(first);
    fi_freeinfo(info);
}

static void what_is_not_offered_is_not_claimed(void)
{
    const uint64_t lacking[] = { FI_HMEM, FI_SOURCE, FI_RMA_EVENT, FI_TRIGGER, FI_COLLECTIVE };

    for (size_t i = 0; i < COUNT_OF(lacking); i++)
        assert_null(ask(API_VERSION, hints_new(FI_MSG | lacking[i])));
    struct fi_info *hints = hints_new(FI_MSG);
    hints->ep_attr->type = FI_EP_DGRAM;
    assert_null(ask(API_VERSION, hints));
    hints = hints_new(FI_RMA);
    hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
    assert_null(ask(API_VERSION, hints));
}

static void expect_address(const char *setting, const char *expected)
{
    setenv("WEFT_INTERFACE", setting, 1);
    struct fi_info *info = ask(API_VERSION, hints_new(FI_MSG));
    assert_string_equal(info ? inet_ntoa(((struct sockaddr_in *)info->src_addr)->sin_addr) : "none",
                        expected);
    fi_freeinfo(info);
}

static void a_bridge_is_chosen_only_with_the_default_route_or_by_name(void)
{
    network_isolate();
    expect_address("", "127.0.0.1");
    if (!RUN("ip", "link", "add", "docker0", "up", "type", "bridge"))
        skip_because("this kernel has no bridges");
    assert_true(RUN("sh", "-ec",
                    "ip link add eth0 up type veth peer name port\n"
                    "ip link set port master docker0 up\n"
                    "ip address add 198.51.100.1/24 dev docker0\n"
                    "ip address add 192.0.2.1/24 dev eth0"));
    WAIT_UNTIL(RUN("sh", "-c", "ip link show eth0 | grep -q 'state UP'"));
    expect_address("", "192.0.2.1");
    expect_address("docker0", "198.51.100.1");
    expect_address("198.51.100.0", "198.51.100.1");
    expect_address("eth9", "none");
    assert_true(RUN("ip", "route", "add", "default", "dev", "docker0"));
    expect_address("", "198.51.100.1");
}

static void an_address_vector_looks_up_removes_and_reuses(void)
{
    struct node node = { 0 };
    struct sockaddr_in found, bad = { .sin_family = AF_UNIX };
    fi_addr_t address;
    size_t length = 0;
    char text[64];

    node_open(&node);
    assert_int_equal(fi_getname(&node.ep->fid, NULL, &length), -FI_ETOOSMALL);
    assert_int_equal(length, sizeof found);
    assert_int_equal(fi_av_insert(node.av, &bad, 1, &address, 0, NULL), 0);
    assert_int_equal(address, FI_ADDR_NOTAVAIL);
    assert_int_equal(fi_av_insertsvc(node.av, LOOPBACK, "7", &address, 0, NULL), 1);
    assert_int_equal(node_insert(&node, &node.name), 1);
    ok(fi_av_lookup(node.av, address, &found, &length));
    assert_string_equal(fi_av_straddr(node.av, &found, text, &(size_t){ sizeof text }),
                        "fi_sockaddr_in://127.0.0.1:7");
    ok(fi_av_remove(node.av, &address, 1, 0));
    assert_int_equal(fi_inject(node.ep, "", 1, address), -FI_EINVAL);
    assert_int_equal(node_insert(&node, &node.name), address);
    assert_int_equal(fi_close(&node.av->fid), -FI_EBUSY);
    assert_int_equal(fi_scalable_ep(node.domain, node.info, &node.ep, NULL), -FI_ENOSYS);
    node_close(&node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(the_hints_of_open_mpi_are_met),
        ISOLATED_TEST(mpich_can_ask_again_for_what_it_got_without_hints),
        ISOLATED_TEST(what_is_not_offered_is_not_claimed),
        ISOLATED_TEST(a_bridge_is_chosen_only_with_the_default_route_or_by_name),
        ISOLATED_TEST(an_address_vector_looks_up_removes_and_reuses),
    };

    select_provider();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
