/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads, writes, atomics and counters. */
#include "fixture.h"

#define READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct node a, b;
static struct fid_mr *mr;
static uint64_t address, key;

static void open_with_region(void *data, size_t length, uint64_t access)
{
    pair_open(&a, &b);
    ok(fi_mr_reg(b.domain, data, length, access, 0, 0, 0, &mr, NULL));
    address = (uintptr_t)data;
    key = fi_mr_key(mr);
}

static void close_with_region(void)
{
    ok(fi_close(&mr->fid));
    pair_close(&a, &b);
}

static void writes_and_reads_are_ordered_counted_and_can_carry_data(void)
{
    char *sent = pattern_new(MIB, 1), *target = zeroes_new(MIB), *got = zeroes_new(MIB);

    open_with_region(target, MIB, READ_WRITE);
    assert_int_equal(fi_cntr_wait(a.counter, 1, 0), -FI_ETIMEDOUT);
    ok(fi_inject_write(a.ep, "overwritten", 11, 0, address, key));
    ok(fi_writedata(a.ep, sent, MIB, NULL, 99, 0, address, key, sent));
    POST(fi_read(a.ep, got, MIB, NULL, 0, address, key, got));
    struct fi_cq_tagged_entry entry = expect_completion(b.rx, NULL);
    assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    assert_true(entry.data == 99 && entry.len == MIB);
    assert_pattern(target, MIB, 1);
    ok(fi_cntr_wait(a.counter, 3, PATIENCE_MS));
    assert_int_equal(expect_completion(a.tx, sent).flags, FI_RMA | FI_WRITE);
    assert_int_equal(expect_completion(a.tx, got).flags, FI_RMA | FI_READ);
    assert_pattern(got, MIB, 1);
    assert_int_equal(fi_cntr_read(a.counter), 3);
    close_with_region();
    free(sent);
    free(target);
    free(got);
}

static void remote_data_that_are_not_read_hold_the_writer_back(void)
{
    const uint64_t flood = 50000; /* far more than the queue's bound and the lane's window */
    uint64_t target, sent = 0;

    open_with_region(&target, sizeof target, READ_WRITE);
    for (int round = 0; round < 2; round++) {
        uint64_t first = sent;
        for (int64_t last_success = now_us(); now_us() - last_success < 10 * QUIET_US;) {
            if (fi_inject_writedata(a.ep, &sent, sizeof sent, sent, 0, address, key) == 0) {
                assert_true(++sent < first + flood);
                last_success = now_us();
            }
        }
        /* After the second round, the target closes while the writer is held back. */
        for (uint64_t i = 0; !round && i < sent; i++)
            assert_int_equal(expect_completion(b.rx, NULL).data, i);
    }
    ok(fi_close(&mr->fid));
    pair_close(&b, &a);
}

static void a_refused_access_fails_alone(void)
{
    uint64_t target = 5, one = 1, got = 0;

    open_with_region(&target, 8, FI_REMOTE_READ);
    const uint64_t bad[][2] = { { address, key ^ 1 },
                                { address, key | UINT64_C(1) << 40 },
                                { address + 1, key },
                                { address - 8, key } };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        ok(fi_read(a.ep, &got, 8, NULL, 0, bad[i][0], bad[i][1], &a));
        expect_error(a.tx, &a, FI_EACCES);
        ok(fi_fetch_atomic(a.ep, NULL, 1, NULL, &got, NULL, 0, bad[i][0], bad[i][1], FI_UINT64,
                           FI_ATOMIC_READ, &b));
        expect_error(a.tx, &b, FI_EACCES);
    }
    ok(fi_writedata(a.ep, &one, 8, NULL, 1, 0, address, key, &a));
    expect_error(a.tx, &a, FI_EACCES);
    ok(fi_atomic(a.ep, &one, 1, NULL, 0, address, key, FI_UINT64, FI_SUM, &b));
    expect_error(a.tx, &b, FI_EACCES);
    assert_int_equal(got, 0);
    assert_int_equal(fi_cntr_wait(a.counter, 1, PATIENCE_MS), -FI_EAVAIL);
    assert_int_equal(fi_cntr_wait(a.counter, 1, 0), -FI_ETIMEDOUT);
    assert_int_equal(fi_writemsg(a.ep, &(struct fi_msg_rma){ 0 }, FI_FENCE), -FI_EBADFLAGS);
    ok(fi_read(a.ep, &got, 8, NULL, 0, address, key, &got));
    expect_completion(a.tx, &got);
    assert_int_equal(got, 5);
    assert_int_equal(fi_cntr_readerr(a.counter), 2 * COUNT_OF(bad) + 2);
    expect_nothing(b.rx);
    close_with_region();
}

static void each_integer_atomic_computes_and_fetches(void)
{
    static const struct {
        enum fi_op op;
        int32_t operand, compare, after;
    } steps[] = {
        { FI_ATOMIC_WRITE, 6, 0, 6 }, { FI_MIN, -2, 0, -2 },    { FI_MAX, 3, 0, 3 },
        { FI_SUM, 4, 0, 7 },          { FI_PROD, 2, 0, 14 },    { FI_BAND, 7, 0, 6 },
        { FI_BOR, 3, 0, 7 },          { FI_BXOR, 2, 0, 5 },     { FI_ATOMIC_READ, 9, 0, 5 },
        { FI_LAND, 8, 0, 1 },         { FI_LXOR, 8, 0, 0 },     { FI_LOR, 8, 0, 1 },
        { FI_CSWAP, 9, 2, 1 },        { FI_CSWAP, 9, 1, 9 },    { FI_CSWAP_NE, 4, 1, 4 },
        { FI_CSWAP_LT, 7, 4, 4 },     { FI_CSWAP_LE, 7, 4, 7 }, { FI_CSWAP_GT, 2, 7, 7 },
        { FI_CSWAP_GE, 2, 7, 2 },     { FI_MSWAP, 13, 5, 7 },
    };
    int32_t target = 0, old = -1;

    open_with_region(&target, sizeof target, READ_WRITE);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (steps[i].op >= FI_CSWAP)
            ok(fi_compare_atomic(a.ep, &steps[i].operand, 1, NULL, &steps[i].compare, NULL, &old,
                                 NULL, 0, address, key, FI_INT32, steps[i].op, &old));
        else
            ok(fi_fetch_atomic(a.ep, &steps[i].operand, 1, NULL, &old, NULL, 0, address, key,
                               FI_INT32, steps[i].op, &old));
        assert_int_equal(expect_completion(a.tx, &old).flags, FI_ATOMIC | FI_READ);
        assert_int_equal(old, i ? steps[i - 1].after : 0);
    }
    close_with_region();
    assert_int_equal(target, 7);
}

static void an_atomic_covers_as_many_elements_as_it_reports(void)
{
    static double target[513], halves[513];
    size_t most = 0;

    open_with_region(target, sizeof target, READ_WRITE);
    assert_int_equal(fi_atomicvalid(a.ep, FI_DOUBLE, FI_BOR, &most), -FI_EOPNOTSUPP);
    assert_int_equal(fi_fetch_atomicvalid(a.ep, FI_DOUBLE, FI_CSWAP, &most), -FI_EOPNOTSUPP);
    ok(fi_compare_atomicvalid(a.ep, FI_UINT64, FI_CSWAP, &most));
    ok(fi_atomicvalid(a.ep, FI_DOUBLE, FI_SUM, &most));
    assert_int_equal(most, 512);
    for (size_t i = 0; i <= most; i++)
        halves[i] = (double)i / 2;
    assert_int_equal(
        fi_atomic(a.ep, halves, most + 1, NULL, 0, address, key, FI_DOUBLE, FI_SUM, &a),
        -FI_EMSGSIZE);
    for (int i = 0; i < 2; i++)
        ok(fi_atomic(a.ep, halves, most, NULL, 0, address, key, FI_DOUBLE, FI_SUM, &a));
    ok(fi_cntr_wait(a.counter, 2, PATIENCE_MS));
    close_with_region();
    for (size_t i = 0; i <= most; i++)
        assert_int_equal((size_t)target[i], i < most ? i : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(writes_and_reads_are_ordered_counted_and_can_carry_data),
        ISOLATED_TEST(remote_data_that_are_not_read_hold_the_writer_back),
        ISOLATED_TEST(a_refused_access_fails_alone),
        ISOLATED_TEST(each_integer_atomic_computes_and_fetches),
        ISOLATED_TEST(an_atomic_covers_as_many_elements_as_it_reports),
    };

    select_provider();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
