/* SPDX-License-Identifier: BSD-3-Clause */
/* The pairing heap. */
#include "base/timer.h"

static void set_slot(struct timer **slot, struct timer *timer)
{
    *slot = timer;
    if (timer)
        timer->slot = slot;
}

/* Joins two heaps; the caller sets the result's `sibling` and `slot`. */
static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *early = b->deadline < a->deadline ? b : a;
    struct timer *late = early == a ? b : a;
    set_slot(&late->sibling, early->child);
    set_slot(&early->child, late);
    return early;
}

/* Melds in pairs from the left, then the pairs from the right: that keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *first)
{
    struct timer *pairs = NULL;
    while (first) {
        struct timer *second = first->sibling;
        struct timer *rest = second ? second->sibling : NULL;
        struct timer *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    struct timer *heap = NULL;
    while (pairs) {
        struct timer *rest = pairs->sibling;
        heap = meld(heap, pairs);
        pairs = rest;
    }
    return heap;
}

void timer_insert(struct timer **heap, struct timer *timer)
{
    timer->child = NULL;
    struct timer *root = meld(*heap, timer);
    root->sibling = NULL;
    set_slot(heap, root);
}

void timer_stop(struct timer *timer)
{
    if (!timer->slot)
        return;
    /* The timer's descendants expire no earlier than its parent, so they can take its place. */
    struct timer *heir = meld_siblings(timer->child);
    if (heir)
        set_slot(&heir->sibling, timer->sibling);
    set_slot(timer->slot, heir ? heir : timer->sibling);
    timer->slot = NULL;
}
