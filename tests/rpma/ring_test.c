/* SPDX-License-Identifier: BSD-3-Clause */
/* The ring that the drop-ins share. */
#include "harness.h"
#include "ring.h"

static void push(struct ring *ring, int value)
{
    int *entry = ring_push(ring);

    assert_non_null(entry);
    *entry = value;
}

static void growth_keeps_the_order_wherever_the_ring_has_wrapped(void)
{
    for (int offset = 0; offset < 9; offset++) {
        struct ring ring = RING_OF(int);

        for (int i = 0; i < offset; i++) {
            push(&ring, -1);
            ring_pop(&ring);
        }
        for (int i = 0; i < 100; i++)
            push(&ring, i);
        for (int i = 0; i < 100; i++)
            assert_int_equal(*(int *)ring_pop(&ring), i);
        assert_null(ring_pop(&ring));
        ring_free(&ring);
    }
}

static bool is_multiple(const void *entry, const void *key)
{
    return *(const int *)entry % *(const int *)key == 0;
}

static void removal_keeps_the_order_of_the_rest(void)
{
    struct ring ring = RING_OF(int);

    for (int i = 0; i < 7; i++) {
        push(&ring, i);
        if (i < 3)
            ring_pop(&ring);
    }
    ring_remove_if(&ring, is_multiple, &(int){ 2 });
    assert_int_equal(ring.count, 2);
    assert_int_equal(*(int *)ring_at(&ring, 0), 3);
    assert_int_equal(*(int *)ring_at(&ring, 1), 5);
    ring_free(&ring);
}

static void an_impossible_size_loses_nothing(void)
{
    struct ring ring = RING_OF(int);

    push(&ring, 7);
    assert_false(ring_reserve(&ring, SIZE_MAX));
    assert_int_equal(*(int *)ring_pop(&ring), 7);
    ring_free(&ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(growth_keeps_the_order_wherever_the_ring_has_wrapped),
        ISOLATED_TEST(removal_keeps_the_order_of_the_rest),
        ISOLATED_TEST(an_impossible_size_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
