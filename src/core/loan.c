/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocating, finding and freeing the buffers that a POOL_FITTING pool lends. */
#include "core/loan.h"

#include <stdlib.h>

#include "base/error.h"

enum {
    MIN_TABLE_BITS = 6,
    MAX_SLOTS_PER_LOAN = 4,
    MAX_SPARE_COST = 64 * KIB,                        /* the most memory kept spare for each size */
    BLOCK_OVERHEAD = sizeof(struct loan) + CACHE_LINE /* the header, and room to align the buffer */
};

_Static_assert(BLOCK_OVERHEAD + (2 + MAX_SLOTS_PER_LOAN) * sizeof(void *) + sizeof(struct op) <=
                   LOAN_OVERHEAD,
               "malloc() takes two words");

/* ---- The table ---- */

static size_t table_size(const struct loans *loans)
{
    return loans->table ? (size_t)1 << loans->table_bits : 0;
}

static uintptr_t address_of(struct loan *loan)
{
    return (uintptr_t)loan_data(loan);
}

/*
 * The chain's pointer to the loan whose buffer is at `data`, or the null pointer at the chain's
 * end.
 */
static struct loan **slot_of(const struct loans *loans, uintptr_t data)
{
    uint64_t hash = data / CACHE_LINE * UINT64_C(0x9e3779b97f4a7c15);
    struct loan **slot = &loans->table[hash >> (64 - loans->table_bits)];
    while (*slot && address_of(*slot) != data)
        slot = &(*slot)->same_hash;
    return slot;
}

static void insert_loan(struct loans *loans, struct loan *loan)
{
    loan->same_hash = NULL;
    *slot_of(loans, address_of(loan)) = loan;
}

/* If memory has run out, the table keeps its size, which is only slower. */
static void resize_table(struct loans *loans, unsigned bits)
{
    struct loan **old = loans->table;
    size_t old_size = table_size(loans);
    struct loan **table = calloc((size_t)1 << bits, sizeof(struct loan *));
    if (!table)
        return;
    loans->table = table;
    loans->table_bits = bits;
    for (size_t i = 0; i < old_size; i++) {
        for (struct loan *loan = old[i], *next = NULL; loan; loan = next) {
            next = loan->same_hash;
            insert_loan(loans, loan);
        }
    }
    free((void *)old);
}

struct loan *loan_find(const struct loans *loans, const void *data)
{
    struct loan *loan = *slot_of(loans, (uintptr_t)data);
    return loan && loan->borrower ? loan : NULL;
}

void loans_visit(const struct loans *loans, void (*visit)(struct loan *loan))
{
    for (size_t i = 0; i < table_size(loans); i++)
        for (struct loan *loan = loans->table[i]; loan; loan = loan->same_hash)
            if (loan->borrower)
                visit(loan);
}

/* ---- Memory ---- */

/* Aligns a malloc() block itself, since aligned_alloc() bypasses malloc's fast caches. */
static NOINLINE struct loan *allocate_loan(struct loans *loans, size_t cost)
{
    uint8_t *block = malloc(BLOCK_OVERHEAD + cost - LOAN_OVERHEAD);
    if (!block)
        return NULL;
    uint8_t *unaligned = block + sizeof(struct loan);
    struct loan *loan = loan_of(unaligned + -(uintptr_t)unaligned % CACHE_LINE);
    *loan = (struct loan){ .block = block, .cost = cost };
    insert_loan(loans, loan);
    if (++loans->count > table_size(loans))
        resize_table(loans, loans->table_bits + 1);
    return loan;
}

static NOINLINE void deallocate_loan(struct loans *loans, struct loan *loan)
{
    *slot_of(loans, address_of(loan)) = loan->same_hash;
    context_note_freed(loans->context, loan->cost);
    free(loan->block);
    if (--loans->count < table_size(loans) / MAX_SLOTS_PER_LOAN &&
        loans->table_bits > MIN_TABLE_BITS)
        resize_table(loans, loans->table_bits - 1);
}

/* The index into `spare`. It is SPARE_SIZES or more for a size that is not kept. */
static size_t size_class(size_t cost)
{
    return (cost - loan_cost(0)) / CACHE_LINE;
}

struct loan *loan_new(struct loans *loans, size_t cost, struct borrower *borrower)
{
    size_t index = size_class(cost);
    struct loan *loan = index < SPARE_SIZES ? loans->spare[index].first : NULL;
    if (loan) {
        loans->spare[index].first = loan->next_spare;
        loans->spare[index].cost -= cost;
    } else {
        loan = allocate_loan(loans, cost);
        if (!loan)
            return NULL;
    }
    loan->borrower = borrower;
    loan->is_lent = false;
    return loan;
}

void loan_free(struct loans *loans, struct loan *loan)
{
    size_t index = size_class(loan->cost);
    if (index >= SPARE_SIZES || loans->spare[index].cost >= MAX_SPARE_COST) {
        deallocate_loan(loans, loan);
        return;
    }
    loan->borrower = NULL;
    loan->next_spare = loans->spare[index].first;
    loans->spare[index].first = loan;
    loans->spare[index].cost += loan->cost;
}

int loans_init(struct loans *loans, struct context *context)
{
    *loans = (struct loans){ .context = context };
    resize_table(loans, MIN_TABLE_BITS);
    return loans->table ? 0 : fail_with(WEFT_E_NO_MEMORY);
}

void loans_destroy(struct loans *loans)
{
    for (size_t i = 0; i < table_size(loans); i++) {
        for (struct loan *loan = loans->table[i], *next = NULL; loan; loan = next) {
            next = loan->same_hash;
            context_note_freed(loans->context, loan->cost);
            free(loan->block);
        }
    }
    free((void *)loans->table);
}
