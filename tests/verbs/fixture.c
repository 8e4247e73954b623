/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes, connects, checks and destroys the queue pairs of a test. */
#include "fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static struct fixture {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct end *ends;
} fixture;

/* Not static, so that the store stays and LeakSanitizer finds the parent's objects reachable. */
struct fixture inherited_fixture;

__attribute__((constructor)) static void choose_settings(void)
{
    setenv("WEFT_INTERFACE", "lo", true);
    setenv("WEFT_LOG", "warn", true);
}

/* A cancelled thread leaves its stack poisoned, and ASan's removal of a signal stack trips on it.
 */
__attribute__((visibility("default"))) const char *
asan_options(void) __asm__("__asan_default_options");

const char *asan_options(void)
{
    return "use_sigaltstack=0";
}

struct ibv_context *the_context(void)
{
    if (!fixture.context) {
        struct ibv_device **devices = ibv_get_device_list(NULL);
        assert_non_null(devices);
        assert_string_equal(ibv_get_device_name(devices[0]), "weft0");
        assert_non_null(fixture.context = ibv_open_device(devices[0]));
        ibv_free_device_list(devices);
    }
    return fixture.context;
}

struct ibv_pd *the_pd(void)
{
    if (!fixture.pd)
        assert_non_null(fixture.pd = ibv_alloc_pd(the_context()));
    return fixture.pd;
}

void fixture_forget(void)
{
    inherited_fixture = fixture;
    fixture = (struct fixture){ 0 };
}

static void destroy_end(struct end *end)
{
    if (end->qp)
        assert_ok(ibv_destroy_qp(end->qp));
    if (!end->shape.cq)
        assert_ok(ibv_destroy_cq(end->cq));
    assert_ok(ibv_dereg_mr(end->mr));
    free(end->data);
    free(end);
}

static void destroy_fixture(void)
{
    for (const struct end *end = fixture.ends; end; end = end->next)
        if (!end->shape.cq)
            assert_int_equal(ibv_poll_cq(end->cq, 1, &(struct ibv_wc){ 0 }), 0);
    for (struct end *end; (end = fixture.ends); destroy_end(end))
        fixture.ends = end->next;
    if (fixture.pd)
        assert_ok(ibv_dealloc_pd(fixture.pd));
    if (fixture.context)
        assert_ok(ibv_close_device(fixture.context));
}

static void run_and_clean_up(struct peer *runner, void *test)
{
    (void)runner;
    ((struct isolated_test *)test)->function();
    destroy_fixture();
}

void run_verbs_test(void **state)
{
    run_isolated(run_and_clean_up, *state);
}

struct peer *start_peer(void (*role)(struct peer *parent))
{
    bool is_parent;
    struct peer *other = peer_fork(&is_parent);
    if (is_parent)
        return other;
    role(other);
    destroy_fixture();
    peer_exit();
}

/* ---- Ends ---- */

struct end *end_new(struct shape shape)
{
    struct end *end = zeroes_new(sizeof *end);
    shape.type = shape.type ? shape.type : IBV_QPT_RC;
    shape.area = shape.area ? shape.area : AREA;
    *end = (struct end){ .shape = shape, .data = zeroes_new(shape.area), .next = fixture.ends };
    fixture.ends = end;
    end->cq = shape.cq ? shape.cq : ibv_create_cq(the_context(), 4 * DEPTH, NULL, NULL, 0);
    assert_non_null(end->mr = ibv_reg_mr(the_pd(), end->data, shape.area, ALL_ACCESS));
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .srq = shape.srq,
        .cap = { DEPTH, DEPTH, 4, 4, 64 },
        .qp_type = shape.type,
        .sq_sig_all = shape.signals_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (shape.send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = the_pd(),
        .send_ops_flags = shape.send_ops,
    };
    assert_non_null(end->qp = ibv_create_qp_ex(the_context(), &attr));
    return end;
}

void destroy_qp(struct end *end)
{
    assert_ok(ibv_destroy_qp(end->qp));
    end->qp = NULL;
}

struct card card_of(const struct end *end)
{
    return (struct card){ (uintptr_t)end->data, end->mr->rkey, end->qp->qp_num };
}

struct ibv_ah_attr own_address(void)
{
    struct ibv_ah_attr address = { .grh.sgid_index = 1, .is_global = 1, .port_num = 1 };
    assert_ok(ibv_query_gid(the_context(), 1, 1, &address.grh.dgid));
    return address;
}

int attributes_for(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
    static const struct {
        int any, datagram, connected, reliable;
    } masks[] = {
        [IBV_QPS_INIT] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT, IBV_QP_QKEY, IBV_QP_ACCESS_FLAGS },
        [IBV_QPS_RTR] = { .connected =
                              IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
                          .reliable = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
        [IBV_QPS_RTS] = { IBV_QP_SQ_PSN, .reliable = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                                     IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
    };
    const struct shape *shape = &end->shape;
    *attr = (struct ibv_qp_attr){ .qp_state = state,
                                  .path_mtu = IBV_MTU_1024,
                                  .qkey = QKEY,
                                  .dest_qp_num = end->peer.qpn,
                                  .qp_access_flags = REMOTE_ACCESS & ~shape->withheld,
                                  .ah_attr = own_address(),
                                  .max_rd_atomic = DEPTH,
                                  .max_dest_rd_atomic = DEPTH,
                                  .min_rnr_timer = 12,
                                  .port_num = 1,
                                  .timeout = 14,
                                  .retry_cnt = 7,
                                  .rnr_retry = shape->limits_rnr ? shape->rnr_retry : 7 };
    return IBV_QP_STATE | masks[state].any |
           (shape->type == IBV_QPT_UD ? masks[state].datagram : masks[state].connected) |
           (shape->type == IBV_QPT_RC ? masks[state].reliable : 0);
}

void advance(struct end *end, enum ibv_qp_state last)
{
    for (enum ibv_qp_state state = state_of(end) + 1; state <= last; state++) {
        struct ibv_qp_attr attr;
        int mask = attributes_for(end, state, &attr);
        assert_ok(ibv_modify_qp(end->qp, &attr, mask));
    }
}

void enter(struct end *end, enum ibv_qp_state error_or_reset)
{
    struct ibv_qp_attr attr = { .qp_state = error_or_reset };
    assert_ok(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE));
}

enum ibv_qp_state state_of(const struct end *end)
{
    struct ibv_qp_attr attr;
    assert_ok(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }));
    return attr.qp_state;
}

void join(struct end *a, struct end *b)
{
    a->peer = card_of(b);
    b->peer = card_of(a);
    advance(a, IBV_QPS_RTS);
    advance(b, IBV_QPS_RTS);
}

void join_peer(struct end *end, struct peer *peer)
{
    const struct card card = card_of(end);
    peer_send(peer, &card, sizeof card);
    peer_receive(peer, &end->peer, sizeof end->peer);
    advance(end, IBV_QPS_RTS);
    peer_meet(peer, "joined");
}

/* ---- Work requests ---- */

struct ibv_sge *sge_in(const struct end *end, size_t offset, size_t length, struct ibv_sge *sge)
{
    *sge = (struct ibv_sge){ (uintptr_t)end->data + offset, (uint32_t)length, end->mr->lkey };
    return sge;
}

struct ibv_send_wr request(const struct end *end, enum ibv_wr_opcode opcode, uint64_t id,
                           struct ibv_sge *sge)
{
    struct ibv_send_wr wr = { .wr_id = id,
                              .sg_list = sge,
                              .num_sge = sge != NULL,
                              .opcode = opcode,
                              .send_flags = IBV_SEND_SIGNALED };
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr.wr.atomic.remote_addr = end->peer.address;
        wr.wr.atomic.rkey = end->peer.rkey;
    } else if (end->shape.type != IBV_QPT_UD) {
        wr.wr.rdma.remote_addr = end->peer.address;
        wr.wr.rdma.rkey = end->peer.rkey;
    }
    return wr;
}

int try_post(struct end *end, struct ibv_send_wr wr)
{
    struct ibv_send_wr *bad = NULL;
    int error = ibv_post_send(end->qp, &wr, &bad);
    assert_ptr_equal(bad, error ? &wr : NULL);
    return error;
}

int try_receive(struct end *end, uint64_t id, struct ibv_sge *sge)
{
    struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sge, .num_sge = sge != NULL }, *bad = NULL;
    int error = end->shape.srq ? ibv_post_srq_recv(end->shape.srq, &wr, &bad)
                               : ibv_post_recv(end->qp, &wr, &bad);
    assert_ptr_equal(bad, error ? &wr : NULL);
    return error;
}

void deliver(struct end *from, struct end *to)
{
    pattern_fill(from->data, 8, from->qp->qp_num);
    post_receive(to, 100, 8, 8);
    post_op(from, IBV_WR_SEND, 101, 8);
    expect(to, 100, SUCCESS);
    expect(from, 101, SUCCESS);
    assert_pattern(to->data + 8, 8, from->qp->qp_num);
}

/* ---- Expectations ---- */

struct ibv_wc next_completion(struct ibv_cq *cq, const char *file, int line)
{
    struct ibv_wc wc;
    int count;
    for (int64_t began = now_us(); !(count = ibv_poll_cq(cq, 1, &wc));)
        wait_a_moment(began, "a completion comes", file, line);
    if (count != 1)
        fail_at(file, line, "ibv_poll_cq() returned %d", count);
    return wc;
}

struct ibv_wc check_completion(struct end *end, uint64_t id, enum ibv_wc_status status,
                               const char *file, int line)
{
    struct ibv_wc wc = next_completion(end->cq, file, line);
    if (wc.wr_id != id || wc.status != status || wc.qp_num != end->qp->qp_num)
        fail_at(file, line, "expected %" PRIu64 " (%s) of QP 0x%x, not %" PRIu64 " (%s) of QP 0x%x",
                id, ibv_wc_status_str(status), end->qp->qp_num, wc.wr_id,
                ibv_wc_status_str(wc.status), wc.qp_num);
    return wc;
}

void check_quiet(struct end *end, const char *file, int line)
{
    struct ibv_wc wc = { 0 };
    for (int64_t until = now_us() + QUIET_US; now_us() < until; sleep_us(MILLISECOND))
        if (ibv_poll_cq(end->cq, 1, &wc))
            fail_at(file, line, "expected no completion, but got %" PRIu64 " (%s)", wc.wr_id,
                    ibv_wc_status_str(wc.status));
}

void check_async(enum ibv_event_type type, const void *object, const char *file, int line)
{
    struct ibv_async_event event;
    if (!is_readable_within(the_context()->async_fd, PATIENCE_US))
        fail_at(file, line, "the event '%s' did not come", ibv_event_type_str(type));
    assert_ok(ibv_get_async_event(the_context(), &event));
    if (event.event_type != type || event.element.qp != object)
        fail_at(file, line, "expected '%s' of %p, not '%s' of %p", ibv_event_type_str(type), object,
                ibv_event_type_str(event.event_type), (void *)event.element.qp);
    ibv_ack_async_event(&event);
}

/* The message of an assertion that failed meanwhile is in the captured log. */
static void print_captured_log(int signal)
{
    (void)signal;
    fputs(stderr_restore(), stderr); /* NOLINT: the signal comes only from abort() */
}

void capture_log(void)
{
    stderr_capture();
    signal(SIGABRT, print_captured_log);
}

void check_logged(const char *file, int line, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    signal(SIGABRT, SIG_DFL);
    check_contains(stderr_restore(), text, file, line);
}

void await_log(struct end *end, const char *text)
{
    WAIT_UNTIL((expect_quiet(end), strstr(file_text(STDERR_FILENO), text)));
    assert_logged("%s", text);
}

void set_non_blocking(int fd)
{
    assert_return_code(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), errno);
}
