/* SPDX-License-Identifier: BSD-3-Clause */
/* Adapters, handles, lifetimes and queries. */
#include "side.h"

#include <dat2/dat_registry.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static DAT_RETURN open_named(const char *name, DAT_IA_HANDLE *ia)
{
    DAT_EVD_HANDLE async = NULL;
    char copy[DAT_NAME_MAX_LENGTH];

    snprintf(copy, sizeof(copy), "%s", name);
    return dat_ia_open(copy, 8, &async, ia);
}

static void the_adapter_answers_to_its_own_and_the_stock_names(void)
{
    static const char *const names[] = { "weft", "ofa-v2-ib0", "ofa-v2-mlx4_0-1u", "OpenIB-cma" };
    DAT_PROVIDER_INFO info, *list[] = { &info };
    DAT_EVD_HANDLE async = NULL;
    DAT_IA_HANDLE ia;
    DAT_IA_ATTR attr;
    DAT_COUNT count;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_ok(open_named(names[i], &ia));
        assert_ok(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
        assert_string_equal(attr.adapter_name, names[i]);
        assert_int_equal(attr.ia_address_ptr->sa_family, AF_INET);
        assert_int_not_equal(((struct sockaddr_in *)attr.ia_address_ptr)->sin_addr.s_addr, 0);
        assert_ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
    }
    assert_status(open_named("warp", &ia), DAT_PROVIDER_NOT_FOUND);
    assert_ok(dat_registry_list_providers(1, &count, list));
    assert_int_equal(count, 1);
    assert_string_equal(info.ia_name, "weft");
    assert_status(dat_ia_openv(info.ia_name, 8, &async, &ia, 1, 2, DAT_FALSE),
                  DAT_PROVIDER_NOT_FOUND);
}

static void an_unknown_interface_or_transport_fails_the_open(void)
{
    DAT_IA_HANDLE ia;

    setenv("WEFT_DAT_INTERFACE", "nowhere0", 1);
    assert_status(open_named("weft", &ia), DAT_INVALID_ADDRESS);
    setenv("WEFT_DAT_INTERFACE", "127.0.0.1", 1);
    assert_ok(open_named("weft", &ia));
    assert_ok(dat_ia_close(ia, DAT_CLOSE_DEFAULT));
    setenv("WEFT_TRANSPORT", "pigeon", 1);
    assert_status(open_named("weft", &ia), DAT_INSUFFICIENT_RESOURCES);
}

/* One call for each kind of object, on a handle that is none of them. */
static void assert_refused_everywhere(DAT_HANDLE bad)
{
    DAT_EVENT event;
    DAT_HANDLE made;
    DAT_COUNT more;
    DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];
    const DAT_RETURN statuses[] = {
        dat_ia_close(bad, DAT_CLOSE_DEFAULT),
        dat_pz_create(bad, &made),
        dat_lmr_free(bad),
        dat_rmr_free(bad),
        dat_evd_dequeue(bad, &event),
        dat_evd_wait(bad, 0, 1, &event, &more),
        dat_evd_free(bad),
        dat_cno_wait(bad, 0, &made),
        dat_cno_free(bad),
        dat_ep_post_send(bad, 0, NULL, COOKIE(0), 0),
        dat_ep_post_recv(bad, 0, NULL, COOKIE(0), 0),
        dial(bad, 1, 0, NULL),
        dat_ep_disconnect(bad, DAT_CLOSE_DEFAULT),
        dat_ep_free(bad),
        dat_srq_free(bad),
        dat_psp_free(bad),
        dat_rsp_free(bad),
        dat_cr_accept(bad, NULL, 0, NULL),
        dat_cr_reject(bad, 0, NULL),
        dat_ib_query_counters(bad, 0, counters, 0),
    };

    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        assert_status(statuses[i], DAT_INVALID_HANDLE);
        assert_true(statuses[i] & DAT_CLASS_ERROR);
    }
}

static void null_wild_and_wrong_handles_are_refused(void)
{
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct side side, other;
    DAT_EP_HANDLE ep;

    assert_refused_everywhere(NULL);
    side_open(&side);
    side_open(&other);
    assert_refused_everywhere(NULL);
    assert_refused_everywhere(unreadable);
    assert_refused_everywhere((char *)side.ep + 8);
    assert_refused_everywhere((char *)side.ep + 1 * MIB);
    assert_refused_everywhere(side.pz);
    assert_status(dat_pz_free(side.ep), DAT_INVALID_HANDLE);
    assert_status(dat_ep_create(side.ia, other.pz, NULL, NULL, NULL, NULL, &ep),
                  DAT_INVALID_HANDLE);
    assert_status(dat_ep_create(side.ia, side.pz, side.connections, NULL, NULL, NULL, &ep),
                  DAT_INVALID_HANDLE);
    pair_close(&side, &other);
}

static void a_freed_handle_stays_invalid_while_others_come_and_go(void)
{
    struct side side;
    DAT_PZ_HANDLE freed, pz;
    bool is_reused = false;

    side_open(&side);
    assert_ok(dat_pz_create(side.ia, &freed));
    assert_ok(dat_pz_free(freed));
    for (int i = 0; i < 70000; i++) {
        assert_ok(dat_pz_create(side.ia, &pz));
        if (i < 65536)
            assert_status(dat_pz_free(freed), DAT_INVALID_HANDLE);
        is_reused |= pz == freed;
        assert_ok(dat_pz_free(pz));
    }
    assert_true(is_reused); /* so the table does not grow for ever */
    side_close(&side);
}

static void an_abrupt_close_frees_everything(void)
{
    size_t descriptors = count_descriptors();
    struct side client, server;
    DAT_CNO_HANDLE cno;
    DAT_FD fd;

    pair_start(&client, &server);
    assert_ok(dat_cno_fd_create(server.ia, &fd, &cno));
    assert_ok(post_recv(&server, 0, 8, 1));
    assert_ok(dial(side_endpoint(&client, NULL), server.qualifier, 0, NULL));
    DAT_CR_HANDLE unanswered = next_request(&server);
    side_close(&server);
    side_close(&client);

    const DAT_HANDLE handles[] = { server.ia,         server.async, server.ep, server.psp,
                                   server.memory.lmr, server.sent,  cno,       unanswered };
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        assert_refused_everywhere(handles[i]);
    assert_int_equal(count_descriptors(), descriptors);
}

static void objects_in_use_cannot_be_freed(void)
{
    struct side side;
    DAT_CNO_HANDLE cno;

    side_open(&side);
    side_listen(&side);
    assert_ok(dat_cno_create(side.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    assert_ok(dat_evd_modify_cno(side.sent, cno));
    assert_status(dat_cno_free(cno), DAT_INVALID_STATE);
    assert_status(dat_evd_free(side.sent), DAT_INVALID_STATE);
    assert_status(dat_evd_free(side.requests), DAT_INVALID_STATE);
    assert_status(dat_evd_free(side.async), DAT_INVALID_STATE);
    assert_ok(dat_ep_free(side.ep));
    assert_status(dat_pz_free(side.pz), DAT_INVALID_STATE);
    assert_ok(dat_lmr_free(side.memory.lmr));
    assert_ok(dat_pz_free(side.pz));
    assert_ok(dat_psp_free(side.psp));
    assert_ok(dat_evd_free(side.requests));
    assert_ok(dat_evd_free(side.connections));
    assert_ok(dat_evd_free(side.sent));
    assert_ok(dat_evd_free(side.received));
    assert_status(dat_ia_close(side.ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
    assert_ok(dat_cno_free(cno));
    assert_ok(dat_ia_close(side.ia, DAT_CLOSE_GRACEFUL_FLAG));
    free(side.memory.bytes);
}

static DAT_RETURN try_region(const struct side *side, void *data, DAT_VLEN length,
                             DAT_MEM_PRIV_FLAGS privileges)
{
    DAT_LMR_HANDLE lmr;

    return dat_lmr_create(side->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ data }, length,
                          side->pz, privileges, DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL, NULL);
}

static void a_region_needs_real_memory(void)
{
    void *read_only = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct side side;
    DAT_LMR_HANDLE again;
    DAT_VLEN size;
    DAT_VADDR address;

    side_open(&side);
    assert_status(try_region(&side, side.memory.bytes, 0, ALL_PRIVILEGES), DAT_LENGTH_ERROR);
    assert_status(try_region(&side, NULL, 8, ALL_PRIVILEGES), DAT_INVALID_PARAMETER);
    assert_status(try_region(&side, read_only, UINT64_MAX, 0), DAT_INVALID_PARAMETER);
    assert_status(try_region(&side, read_only, 8, ALL_PRIVILEGES), DAT_INVALID_PARAMETER);
    assert_status(try_region(&side, read_only, 8, 0x1000), DAT_INVALID_PARAMETER);
    assert_ok(try_region(&side, read_only, 8, DAT_MEM_PRIV_READ_FLAG));

    assert_ok(dat_lmr_create(
        side.ia, DAT_MEM_TYPE_LMR, (DAT_REGION_DESCRIPTION){ .for_lmr_handle = side.memory.lmr }, 0,
        side.pz, DAT_MEM_PRIV_READ_FLAG, DAT_VA_TYPE_VA, &again, NULL, NULL, &size, &address));
    assert_int_equal(size, MEMORY_SIZE);
    assert_int_equal(address, (uintptr_t)side.memory.bytes);
    side_close(&side);
}

static void queries_give_back_what_was_set(void)
{
    struct side side;
    DAT_LMR_PARAM lmr;
    DAT_EVD_PARAM evd;
    DAT_PSP_PARAM psp;
    DAT_CONTEXT context;
    DAT_HANDLE_TYPE type;

    side_open(&side);
    side_listen(&side);
    assert_ok(dat_lmr_query(side.memory.lmr, DAT_LMR_FIELD_ALL, &lmr));
    assert_true(lmr.ia_handle == side.ia && lmr.pz_handle == side.pz && lmr.length == MEMORY_SIZE);
    assert_true(lmr.lmr_context == side.memory.local && lmr.rmr_context == side.memory.remote);
    assert_ok(dat_evd_query(side.received, DAT_EVD_FIELD_ALL, &evd));
    assert_true(evd.evd_qlen == QLEN && evd.evd_flags == DAT_EVD_DTO_FLAG);
    assert_int_equal(evd.evd_state, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
    assert_ok(dat_psp_query(side.psp, DAT_PSP_FIELD_ALL, &psp));
    assert_true(psp.conn_qual == side.qualifier && psp.evd_handle == side.requests);
    assert_status(dat_psp_query(side.psp, DAT_PSP_FIELD_ALL, NULL), DAT_INVALID_PARAMETER);
    assert_status(dat_psp_query(side.psp, 0x100, &psp), DAT_INVALID_PARAMETER);

    assert_ok(dat_set_consumer_context(side.ep, COOKIE(77)));
    assert_ok(dat_get_consumer_context(side.ep, &context));
    assert_int_equal(context.as_64, 77);
    assert_ok(DAT_GET_HANDLE_TYPE(side.ep, &type)); /* through the provider's table */
    assert_int_equal(type, DAT_HANDLE_TYPE_EP);
    assert_status(dat_ep_set_watermark(side.ep, 1, 2), DAT_NOT_IMPLEMENTED);
    assert_status(dat_ib_collective_barrier(side.ep, context, 0), DAT_NOT_IMPLEMENTED);
    side_close(&side);
}

static void an_endpoint_can_be_modified_until_it_connects(void)
{
    const DAT_EP_PARAM_MASK mask =
        DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS | DAT_EP_FIELD_RECV_EVD_HANDLE;
    struct side client, server;
    DAT_EP_PARAM param;

    pair_open(&client, &server);
    DAT_EP_PARAM change = { .recv_evd_handle = client.sent, .ep_attr.max_request_dtos = 5 };
    assert_ok(dat_ep_modify(client.ep, mask, &change));
    assert_ok(dat_ep_query(client.ep, DAT_EP_FIELD_ALL, &param));
    assert_true(param.ep_attr.max_request_dtos == 5 && param.ep_attr.max_recv_dtos == QLEN);
    assert_true(param.recv_evd_handle == client.sent && param.pz_handle == client.pz);
    assert_ok(dat_evd_free(client.received));
    assert_status(dat_ep_modify(client.ep, DAT_EP_FIELD_EP_STATE, &change), DAT_INVALID_PARAMETER);
    change.ep_attr.max_request_dtos = -1;
    assert_status(dat_ep_modify(client.ep, mask, &change), DAT_INVALID_PARAMETER);

    change.ep_attr.max_request_dtos = 6;
    assert_ok(post_recv(&client, 0, 8, 1));
    assert_status(dat_ep_modify(client.ep, mask, &change), DAT_INVALID_STATE);
    pair_connect(&client, &server);
    assert_status(dat_ep_modify(server.ep, DAT_EP_FIELD_EP_ATTR_QOS, &change), DAT_INVALID_STATE);
    assert_ok(post_send(&server, 0, 8, 2, 0));
    expect_done(client.sent, 1, DAT_DTO_SUCCESS);
    pair_close(&client, &server);
}

static void statuses_have_names(void)
{
    const char *type, *subtype;

    assert_ok(dat_strerror(dat_pz_free(NULL), &type, &subtype));
    assert_string_equal(type, "DAT_INVALID_HANDLE");
    assert_string_equal(subtype, "DAT_INVALID_HANDLE_PZ");
    assert_ok(dat_strerror(DAT_SUCCESS, &type, &subtype));
    assert_string_equal(type, "DAT_SUCCESS");
    assert_string_equal(subtype, "");
    assert_status(dat_strerror(0x00990000, &type, &subtype), DAT_INVALID_PARAMETER);
    assert_status(dat_strerror(DAT_ABORT | 0xFFF, &type, &subtype), DAT_INVALID_PARAMETER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(the_adapter_answers_to_its_own_and_the_stock_names),
        ISOLATED_TEST(an_unknown_interface_or_transport_fails_the_open),
        ISOLATED_TEST(null_wild_and_wrong_handles_are_refused),
        ISOLATED_TEST(a_freed_handle_stays_invalid_while_others_come_and_go),
        ISOLATED_TEST(an_abrupt_close_frees_everything),
        ISOLATED_TEST(objects_in_use_cannot_be_freed),
        ISOLATED_TEST(a_region_needs_real_memory),
        ISOLATED_TEST(queries_give_back_what_was_set),
        ISOLATED_TEST(an_endpoint_can_be_modified_until_it_connects),
        ISOLATED_TEST(statuses_have_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
