/* SPDX-License-Identifier: BSD-3-Clause */
/* What needs no traffic: the device, settings, registration, states, and refused calls. */
#include "fixture.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- The device ---- */

static void queries_start_no_thread(void)
{
    size_t threads = count_threads();
    struct ibv_device_attr_ex device;
    struct ibv_port_attr port;
    char text[INET6_ADDRSTRLEN];
    assert_ok(ibv_query_device_ex(the_context(), NULL, &device));
    assert_int_equal(device.orig_attr.atomic_cap, IBV_ATOMIC_HCA);
    assert_int_equal(device.orig_attr.device_cap_flags & (IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC),
                     0);
    assert_int_equal(device.odp_caps.general_caps, 0);
    assert_ok(ibv_query_port(the_context(), 1, &port));
    assert_int_equal(port.state, IBV_PORT_ACTIVE);
    assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
    assert_int_equal(port.lid, 1);
    for (int index = 0; index < 2; index++) {
        struct ibv_gid_entry entry;
        assert_ok(ibv_query_gid_ex(the_context(), 1, (uint32_t)index, &entry, 0));
        assert_string_equal(inet_ntop(AF_INET6, &entry.gid, text, sizeof text), "::ffff:" LOOPBACK);
    }
    assert_int_equal(ibv_query_gid_ex(the_context(), 1, 2, &(struct ibv_gid_entry){ 0 }, 0),
                     ENODATA);
    assert_refused(ibv_query_port(the_context(), 2, &port), EINVAL, "no port 2");
    assert_int_equal(count_threads(), threads);
}

static void the_exported_port_query_keeps_to_the_old_struct(void)
{
    const size_t old_size = offsetof(struct ibv_port_attr, port_cap_flags2);
    struct ibv_port_attr port;
    memset(&port, 0xee, sizeof port);
    assert_ok((ibv_query_port)(the_context(), 1, (struct _compat_ibv_port_attr *)&port));
    assert_int_equal(port.active_mtu, IBV_MTU_4096);
    assert_filled((char *)&port + old_size, sizeof port - old_size, 0xee);
}

static void the_device_has_a_file(void)
{
    struct stat status;
    assert_ok(stat("/dev/infiniband/weft0", &status));
    assert_true(S_ISCHR(status.st_mode));
    assert_ok(access("/dev/infiniband/weft0", R_OK | W_OK));
    assert_int_equal(access("/dev/infiniband/weft1", F_OK), -1);
    assert_int_equal(errno, ENOENT);
}

static void a_bad_strictness_is_refused(void)
{
    setenv("WEFT_VERBS_STRICT", "yes", true);
    assert_no_object(ibv_get_device_list(NULL), EINVAL, "WEFT_VERBS_STRICT is 'yes'; choose 0");
}

static void a_bad_interface_is_refused(void)
{
    int count = -1;
    setenv("WEFT_INTERFACE", "absent0", true);
    assert_no_object(ibv_get_device_list(&count), ENODEV, "WEFT_INTERFACE is 'absent0'");
    assert_int_equal(count, 0);
}

static void a_bad_setting_of_the_engine_is_refused(void)
{
    setenv("WEFT_TRANSPORT", "pigeon", true);
    assert_no_object(ibv_alloc_pd(the_context()), EINVAL, "pigeon");
}

static void refusals_are_silent_without_a_log(void)
{
    unsetenv("WEFT_LOG");
    stderr_capture();
    struct ibv_cq *cq = ibv_create_cq(the_context(), 0, NULL, NULL, 0);
    assert_string_equal(stderr_restore(), "");
    assert_null(cq);
}

/* ---- Memory, and objects in use ---- */

static void bad_registrations_are_refused(void)
{
    size_t page = (size_t)getpagesize();
    struct ibv_pd *pd = the_pd();
    char *data = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_no_object(ibv_reg_mr(pd, data, page, IBV_ACCESS_REMOTE_WRITE), EINVAL, "LOCAL_WRITE");
    assert_no_object(ibv_reg_mr(pd, data, page, IBV_ACCESS_REMOTE_ATOMIC), EINVAL, "LOCAL_WRITE");
    assert_no_object(ibv_reg_mr(pd, data, page, 1 << 15), EINVAL, "0x8000 are unknown");
    assert_no_object(ibv_reg_mr(pd, data, page, ALL_ACCESS), EFAULT, "mapped for writing");
    assert_ok(munmap(data + page, page));
    assert_no_object(ibv_reg_mr(pd, data, page + 1, 0), EFAULT, "mapped for reading");
    assert_no_object(ibv_reg_mr(pd, NULL, 1, 0), EFAULT, "mapped for reading");

    struct ibv_mr *empty = ibv_reg_mr(pd, NULL, 0, ALL_ACCESS);
    struct ibv_mr *relaxed =
        ibv_reg_mr(pd, data, page, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING);
    assert_non_null(empty);
    assert_non_null(relaxed);
    assert_int_not_equal(empty->lkey, relaxed->lkey);
    assert_ok(ibv_dereg_mr(empty));
    assert_ok(ibv_dereg_mr(relaxed));
}

static void an_object_in_use_is_busy(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(the_context());
    struct ibv_cq *cq = ibv_create_cq(the_context(), 1, NULL, channel, 0);
    struct ibv_srq *srq = ibv_create_srq(the_pd(), &(struct ibv_srq_init_attr){ .attr = { 1 } });
    struct end *end = END(.cq = cq, .srq = srq);
    assert_refused(ibv_dealloc_pd(the_pd()), EBUSY, "PD that 3 MRs, QPs");
    assert_refused(ibv_destroy_cq(cq), EBUSY, "CQ that a QP still uses");
    assert_refused(ibv_destroy_srq(srq), EBUSY, "SRQ that 1 QPs");
    assert_refused(ibv_destroy_comp_channel(channel), EBUSY, "channel that 1 CQs");
    destroy_qp(end);
    assert_ok(ibv_destroy_srq(srq));
    assert_ok(ibv_destroy_cq(cq));
    assert_ok(ibv_destroy_comp_channel(channel));
}

/* ---- Queue pairs ---- */

static void the_capacities_that_are_reported_are_real(void)
{
    struct end *end = END(0);
    struct ibv_qp_init_attr attr = {
        .send_cq = end->cq, .recv_cq = end->cq, .cap = { 3, 5, 1, 1, 70 }, .qp_type = IBV_QPT_RC
    };
    assert_ok(ibv_destroy_qp(end->qp));
    assert_non_null(end->qp = ibv_create_qp(the_pd(), &attr));
    const struct ibv_qp_cap cap = attr.cap;
    assert_true(cap.max_send_wr >= 3 && cap.max_recv_wr >= 5 && cap.max_inline_data >= 70);
    join(end, END(0));
    for (uint32_t i = 0; i < cap.max_recv_wr; i++)
        post_receive(end, i, 0, 1);
    assert_refused(try_receive(end, 0, NULL), ENOMEM, "full, with %u", cap.max_recv_wr);

    struct ibv_send_wr wr = request(end, IBV_WR_SEND, 0, SGE(end, 0, cap.max_inline_data + 1));
    wr.send_flags |= IBV_SEND_INLINE;
    assert_refused(try_post(end, wr), EINVAL, "max_inline_data is %u", cap.max_inline_data);
    wr.sg_list->length--;
    for (uint32_t i = 0; i < cap.max_send_wr; i++)
        post(end, wr);
    assert_refused(try_post(end, wr), ENOMEM, "full, with %u", cap.max_send_wr);
    wr.num_sge = 2;
    assert_refused(try_post(end, wr), EINVAL, "max_send_sge is 1");

    attr.cap.max_send_wr = UINT32_MAX;
    assert_no_object(ibv_create_qp(the_pd(), &attr), EINVAL, "max_send_wr is 4294967295");
}

static void states_come_in_order(void)
{
    struct end *end = END(0);
    struct ibv_qp_attr attr;
    end->peer = card_of(end);
    int mask = attributes_for(end, IBV_QPS_RTR, &attr);
    assert_refused(ibv_modify_qp(end->qp, &attr, mask), EINVAL, "from RESET to RTR");
    assert_refused(try_receive(end, 0, NULL), EINVAL, "in the RESET state");
    advance(end, IBV_QPS_INIT);
    post_receive(end, 0, 0, 1);
    assert_refused(try_post(end, request(end, IBV_WR_SEND, 0, NULL)), EINVAL, "in the INIT state");
    mask = attributes_for(end, IBV_QPS_RTS, &attr);
    assert_refused(ibv_modify_qp(end->qp, &attr, mask), EINVAL, "from INIT to RTS");
    advance(end, IBV_QPS_RTR);
    assert_refused(try_post(end, request(end, IBV_WR_SEND, 0, NULL)), EINVAL, "in the RTR state");
    advance(end, IBV_QPS_RTS);

    struct ibv_qp_init_attr init;
    assert_ok(ibv_query_qp(end->qp, &attr, ~0, &init));
    assert_int_equal(attr.qp_state, IBV_QPS_RTS);
    assert_int_equal(attr.dest_qp_num, end->qp->qp_num);
    assert_int_equal(attr.path_mtu, IBV_MTU_1024);
    assert_ptr_equal(init.send_cq, end->cq);

    enter(end, IBV_QPS_ERR);
    expect(end, 0, WR_FLUSH_ERR);
    mask = attributes_for(end, IBV_QPS_INIT, &attr);
    assert_refused(ibv_modify_qp(end->qp, &attr, mask), EINVAL, "from ERR to INIT");
}

static void each_attribute_of_each_step_is_required(void)
{
    for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
        struct end *end = END(.type = type);
        for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
            struct ibv_qp_attr attr;
            int mask = attributes_for(end, state, &attr);
            for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1)
                if (mask & bit)
                    assert_refused(ibv_modify_qp(end->qp, &attr, mask & ~bit), EINVAL,
                                   "also needs IBV_QP_");
            assert_int_equal(state_of(end), state - 1);
            advance(end, state);
        }
    }
}

static void a_refused_step_names_the_attribute(void)
{
    struct end *end = END(0);
    struct ibv_qp_attr attr;
    advance(end, IBV_QPS_INIT);
    int mask = attributes_for(end, IBV_QPS_RTR, &attr);
    assert_refused(ibv_modify_qp(end->qp, &attr, mask & ~(IBV_QP_AV | IBV_QP_RQ_PSN)), EINVAL,
                   "from INIT to RTR also needs IBV_QP_AV | IBV_QP_RQ_PSN\n");
    assert_refused(ibv_modify_qp(end->qp, &attr, mask | IBV_QP_QKEY), EINVAL,
                   "does not take IBV_QP_QKEY\n");
    attr.min_rnr_timer = 32;
    assert_refused(ibv_modify_qp(end->qp, &attr, mask), EINVAL,
                   "IBV_QP_MIN_RNR_TIMER must be from 0 to 31, not 32");
    attr.min_rnr_timer = 1;
    attr.ah_attr.grh.sgid_index = 9;
    assert_refused(ibv_modify_qp(end->qp, &attr, mask), EINVAL, "sgid_index 9");
    attr.ah_attr.is_global = 0;
    assert_refused(ibv_modify_qp(end->qp, &attr, mask), EINVAL, "names no peer");
    assert_int_equal(state_of(end), IBV_QPS_INIT);
}

static void the_rest_is_not_supported(void)
{
    struct end *end = END(0);
    struct ibv_qp_init_attr raw = { .send_cq = end->cq,
                                    .recv_cq = end->cq,
                                    .qp_type = IBV_QPT_RAW_PACKET };
    struct ibv_cq_init_attr_ex timed = { .cqe = 1,
                                         .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
    struct ibv_qp_attr drained = { .qp_state = IBV_QPS_SQD };
    join(end, end);
    assert_no_object(ibv_create_qp(the_pd(), &raw), EOPNOTSUPP, "other than RC, UC and UD");
    assert_no_object(ibv_create_cq_ex(the_context(), &timed), EOPNOTSUPP, "timestamps");
    assert_no_object(ibv_reg_mr(the_pd(), end->data, 1, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP,
                     "on-demand paging");
    assert_no_object(ibv_import_pd(the_context(), 1), EOPNOTSUPP, "ibv_import_pd()");
    assert_refused(ibv_modify_qp(end->qp, &drained, IBV_QP_STATE), EOPNOTSUPP, "SQD");
    assert_refused(ibv_attach_mcast(end->qp, &(union ibv_gid){ 0 }, 0), EOPNOTSUPP, "mcast");
    assert_minus_1(ibv_rereg_mr(end->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0), EOPNOTSUPP,
                   "ibv_rereg_mr()");
    assert_minus_1(rsocket(AF_INET, SOCK_STREAM, 0), EOPNOTSUPP, "rsocket()");
    assert_minus_1(rdma_join_multicast(NULL, NULL, NULL), EOPNOTSUPP, "rdma_join_multicast()");
    assert_refused(try_post(end, request(end, IBV_WR_SEND_WITH_INV, 0, NULL)), EINVAL, "opcode 9");

    /* The inline code of the header refuses these, so nothing is logged. */
    errno = 0;
    assert_null(ibv_alloc_mw(the_pd(), IBV_MW_TYPE_1));
    assert_int_equal(errno, EOPNOTSUPP);
    errno = 0;
    assert_null(ibv_open_xrcd(the_context(), &(struct ibv_xrcd_init_attr){ 0 }));
    assert_int_equal(errno, EOPNOTSUPP);
}

/* Calls of rdma-core 65, whose programs use them whatever the device. */
struct ibv_buf;
void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf);
void ibv_free_buf(struct ibv_buf *buf);
struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length,
                              int access);

static void a_buffer_of_the_library_can_be_registered_within_its_bounds(void)
{
    struct ibv_buf *buf;
    assert_no_object(ibv_alloc_buf(the_pd(), 0, &buf), EINVAL, "of 0 bytes");
    char *data = ibv_alloc_buf(the_pd(), 5000, &buf);
    assert_non_null(data);
    struct ibv_mr *mr = ibv_reg_buf_mr(the_pd(), buf, data + 1, 4999, ALL_ACCESS);
    assert_non_null(mr);
    assert_ptr_equal(mr->addr, data + 1);
    assert_ok(ibv_dereg_mr(mr));
    assert_no_object(ibv_reg_buf_mr(the_pd(), buf, data + 1, 5000, 0), EINVAL, "has 5000 bytes");
    ibv_free_buf(buf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERBS_TEST(a_buffer_of_the_library_can_be_registered_within_its_bounds),
        VERBS_TEST(queries_start_no_thread),
        VERBS_TEST(the_exported_port_query_keeps_to_the_old_struct),
        VERBS_TEST(the_device_has_a_file),
        VERBS_TEST(a_bad_strictness_is_refused),
        VERBS_TEST(a_bad_interface_is_refused),
        VERBS_TEST(a_bad_setting_of_the_engine_is_refused),
        VERBS_TEST(refusals_are_silent_without_a_log),
        VERBS_TEST(bad_registrations_are_refused),
        VERBS_TEST(an_object_in_use_is_busy),
        VERBS_TEST(the_capacities_that_are_reported_are_real),
        VERBS_TEST(states_come_in_order),
        VERBS_TEST(each_attribute_of_each_step_is_required),
        VERBS_TEST(a_refused_step_names_the_attribute),
        VERBS_TEST(the_rest_is_not_supported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
