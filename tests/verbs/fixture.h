/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the tests of the verbs drop-ins share. They know rdma-core's headers alone, and run on
 * loopback with WEFT_LOG=warn. Two queue pairs of one process talk through Weft as any others do,
 * so a test starts a peer only where a second process matters.
 */
#ifndef VERBS_FIXTURE_H
#define VERBS_FIXTURE_H

#include "harness.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
    AREA = 64 * KIB,
    DEPTH = 16,
    QKEY = 0x1234,
    GRH = sizeof(struct ibv_grh),
};

/* An isolated test. Afterwards the fixture destroys its objects, and no completion may be left. */
#define VERBS_TEST(function)                                                                       \
    {                                                                                              \
        .name = #function, .test_func = run_verbs_test,                                            \
        .initial_state = &(struct isolated_test){ function },                                      \
    }
void run_verbs_test(void **state);

/* Both are made at their first use, so a test can change settings and start peers before that. */
struct ibv_context *the_context(void);
struct ibv_pd *the_pd(void);

/* For the child of a fork(): leaves the parent's context and objects alone from now on. */
void fixture_forget(void);

/* ---- Ends ---- */

/* How an end differs from the default, which is an RC queue pair that allows every access. */
struct shape {
    enum ibv_qp_type type;
    unsigned withheld; /* from qp_access_flags */
    bool limits_rnr;   /* otherwise rnr_retry is 7 */
    uint8_t rnr_retry;
    bool signals_all;
    size_t area;
    uint64_t send_ops;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
};

/* What a program tells its peer. */
struct card {
    uint64_t address;
    uint32_t rkey, qpn;
};

/* A queue pair with one CQ and a zeroed MR. */
struct end {
    struct shape shape;
    struct ibv_qp *qp;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    uint8_t *data;
    struct card peer;
    struct end *next;
};

/* A new end in the RESET state. */
#define END(...) end_new((struct shape){ __VA_ARGS__ })
struct end *end_new(struct shape shape);

/* Destroys the queue pair before the fixture would. */
void destroy_qp(struct end *end);

struct card card_of(const struct end *end);
struct ibv_ah_attr own_address(void);

/* The attributes that take the end to INIT, RTR or RTS. Returns their mask. */
int attributes_for(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr);

/* Takes the end through each state up to `last`, towards `end->peer`. */
void advance(struct end *end, enum ibv_qp_state last);
void enter(struct end *end, enum ibv_qp_state error_or_reset);
enum ibv_qp_state state_of(const struct end *end);

/* Takes two ends of this process to RTS, as each other's peers. */
void join(struct end *a, struct end *b);

/* Both processes call it, to take their ends to RTS. */
void join_peer(struct end *end, struct peer *peer);

/* As peer_start(). The fixture cleans up after `role`. */
struct peer *start_peer(void (*role)(struct peer *parent));

/* ---- Work requests ---- */

struct ibv_sge *sge_in(const struct end *end, size_t offset, size_t length, struct ibv_sge *sge);
#define SGE(end, offset, length) sge_in(end, offset, length, &(struct ibv_sge){ 0 })

/* A signalled request for one buffer. An access aims at the start of the peer's MR. */
struct ibv_send_wr request(const struct end *end, enum ibv_wr_opcode opcode, uint64_t id,
                           struct ibv_sge *sge);

/* Each returns the result of the post, and checks `bad_wr` if that fails. */
int try_post(struct end *end, struct ibv_send_wr wr);
int try_receive(struct end *end, uint64_t id, struct ibv_sge *sge);

#define assert_ok(call) assert_int_equal(call, 0)
#define post(end, wr) assert_ok(try_post(end, wr))
#define post_op(end, opcode, id, length) post(end, request(end, opcode, id, SGE(end, 0, length)))
#define post_receive(end, id, offset, length)                                                      \
    assert_ok(try_receive(end, id, SGE(end, offset, length)))

/* Sends one message, and takes both completions. */
void deliver(struct end *from, struct end *to);

/* ---- Expectations ---- */

struct ibv_wc next_completion(struct ibv_cq *cq, const char *file, int line);
struct ibv_wc check_completion(struct end *end, uint64_t id, enum ibv_wc_status status,
                               const char *file, int line);
void check_quiet(struct end *end, const char *file, int line);
void check_async(enum ibv_event_type type, const void *object, const char *file, int line);

/* Waits for the end's next completion. The status is given without its IBV_WC_. */
#define expect(end, id, status) check_completion(end, id, IBV_WC_##status, HERE)

/* No completion comes for QUIET_US. */
#define expect_quiet(end) check_quiet(end, HERE)

/* Waits for the next asynchronous event, and acknowledges it. */
#define expect_async(type, object) check_async(IBV_EVENT_##type, object, HERE)
#define expect_no_async() assert_false(is_readable_within(the_context()->async_fd, QUIET_US))

/* Diverts the log until assert_logged(), which checks that the log has the formatted text. */
void capture_log(void);
#define assert_logged(...) check_logged(HERE, __VA_ARGS__)
__attribute__((format(printf, 3, 4))) void check_logged(const char *file, int line,
                                                        const char *format, ...);

/* As assert_logged(), but waits for the text. Meanwhile the end must have no completion. */
void await_log(struct end *end, const char *text);

/* The call fails with `error` in one of the three conventions, and the log gives the reason. */
#define assert_refused(call, error, ...) CHECK_REFUSAL(call, error, __VA_ARGS__)
#define assert_no_object(call, error, ...) CHECK_REFUSAL((call) ? 0 : errno, error, __VA_ARGS__)
#define assert_minus_1(call, error, ...) CHECK_REFUSAL((call) == -1 ? errno : 0, error, __VA_ARGS__)
#define CHECK_REFUSAL(outcome, error, ...)                                                         \
    do {                                                                                           \
        capture_log();                                                                             \
        errno = 0;                                                                                 \
        int refusal = (outcome);                                                                   \
        assert_logged(__VA_ARGS__);                                                                \
        assert_int_equal(refusal, error);                                                          \
    } while (0)

void set_non_blocking(int fd);

#endif
