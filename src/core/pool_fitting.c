/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * POOL_FITTING: deciding which message gets a buffer, and when.
 *
 * A connection that holds its full share waits for its own buffers to return, and blocks no other.
 * A connection that finds the pool's total used up joins `waiters`. The first waiter is served as
 * soon as its message fits. Meanwhile other messages may overtake it, but together they may hold
 * only a fixed allowance. So the first waiter is never starved, and small messages keep flowing.
 */
#include "base/error.h"
#include "core/pool_kinds.h"

enum {
    SHARES = 8,     /* the default share is the total divided by this */
    ALLOWANCES = 8, /* the allowance for overtaking is the total divided by this */
    /*
     * Four stopped peers hold a largest message each, a fifth needs one, and one covers the
     * allowance.
     */
    MIN_LARGEST_MESSAGES = 6,
};

/* The pool's accounts. All sizes but `max_length` are costs, as loan_cost() counts them. */
struct lender {
    size_t max_length, total, share;
    size_t held;         /* held by all borrowers together */
    uint64_t turn;       /* starts at 1, and grows each time the first waiter changes */
    size_t passing;      /* held by messages that have overtaken the first waiter */
    size_t least_wanted; /* a lower bound of what any waiter wants */
    uint32_t advances;   /* grows whenever the waiters get nearer to their turns */
    struct loans loans;
};

/* A connection's account. It lasts until the connection has ended and all its buffers are back. */
struct borrower {
    struct conn *conn; /* null once the connection has ended */
    size_t held;
    size_t wanted;     /* the cost of its waiting message, or 0 */
    uint32_t returned; /* counts its buffers that have come back */
    struct list waiter;
};

/* ---- Waiters ---- */

static bool is_within_share(const struct lender *lender, const struct borrower *borrower,
                            size_t cost)
{
    return borrower->held + cost <= lender->share;
}

/* Whether a message of this borrower would overtake one that has waited longer. */
static bool would_pass(const struct pool *pool, const struct borrower *borrower)
{
    return !list_empty(&pool->waiters) && pool->waiters.next != &borrower->waiter;
}

static size_t available_bytes(const struct lender *lender, bool passes)
{
    size_t unused = lender->total - lender->held;
    return passes ? min_size(unused, lender->total / ALLOWANCES - lender->passing) : unused;
}

/* Adds the borrower to `waiters`, unless it is there already or its own share is the obstacle. */
static NOINLINE void enqueue_waiter(struct pool *pool, struct borrower *borrower)
{
    struct lender *lender = pool->lender;
    if (list_linked(&borrower->waiter) || !is_within_share(lender, borrower, borrower->wanted))
        return;
    lender->least_wanted = min_size(lender->least_wanted, borrower->wanted);
    list_append(&pool->waiters, &borrower->waiter);
}

static NOINLINE void stop_waiting(struct pool *pool, struct borrower *borrower)
{
    struct lender *lender = pool->lender;
    if (pool->waiters.next == &borrower->waiter) {
        lender->turn++;
        lender->advances++;
        lender->passing = 0;
    }
    list_remove(&borrower->waiter);
    borrower->wanted = 0;
}

/* The oldest waiter whose message fits now, or null. */
static struct borrower *next_to_serve(struct pool *pool)
{
    struct lender *lender = pool->lender;
    size_t least = SIZE_MAX;
    LIST_FOR_EACH (node, &pool->waiters) {
        struct borrower *borrower = CONTAINER_OF(node, struct borrower, waiter);
        size_t available = available_bytes(lender, would_pass(pool, borrower));
        if (borrower->wanted <= available)
            return borrower;
        if (available < lender->least_wanted)
            return NULL;
        least = min_size(least, borrower->wanted);
    }
    lender->least_wanted = least;
    return NULL;
}

NOINLINE void fitting_serve_waiters(struct pool *pool)
{
    for (struct borrower *borrower = NULL; (borrower = next_to_serve(pool));) {
        struct conn *conn = borrower->conn;
        uint32_t claimed = pool->claimed;
        if (conn->waiting)
            conn->transport->receive_ready(conn);
        if (pool->claimed == claimed && conn->borrower) /* the message was dropped */
            stop_waiting(pool, conn->borrower);
    }
}

uint32_t fitting_progress(const struct conn *conn)
{
    const struct borrower *borrower = conn->borrower;
    if (!borrower)
        return 0;
    return list_linked(&borrower->waiter) ? conn->pool->lender->advances : borrower->returned;
}

/* ---- Lending and taking back ---- */

static NOINLINE int create_borrower(struct conn *conn)
{
    conn->borrower = calloc(1, sizeof *conn->borrower);
    if (!conn->borrower)
        return fail_with(WEFT_E_NO_MEMORY);
    conn->borrower->conn = conn;
    list_init(&conn->borrower->waiter);
    return 0;
}

static void free_if_unused(struct borrower *borrower)
{
    if (!borrower->conn && !borrower->held)
        free(borrower);
}

static void charge_loan(struct lender *lender, struct loan *loan, bool passes)
{
    lender->held += loan->cost;
    loan->borrower->held += loan->cost;
    loan->passed = passes ? lender->turn : 0;
    if (passes)
        lender->passing += loan->cost;
}

/* A write needs no buffer. A message that is too long gets an empty one, on which it fails. */
static size_t length_to_lend(const struct lender *lender, const struct arrival *arrival)
{
    bool is_filled = !(arrival->flags & WEFT_WRITTEN) && arrival->length <= lender->max_length;
    return is_filled ? arrival->length : 0;
}

NOINLINE FLATTEN int fitting_claim(struct conn *conn, const struct arrival *arrival,
                                   struct op **receive)
{
    struct pool *pool = conn->pool;
    struct lender *lender = pool->lender;
    if ((!conn->borrower && create_borrower(conn) < 0) || op_cache_reserve(&conn->context->ops) < 0)
        return WEFT_E_NO_MEMORY;
    struct borrower *borrower = conn->borrower;
    size_t length = length_to_lend(lender, arrival), cost = loan_cost(length);
    bool passes = would_pass(pool, borrower);
    if (cost > available_bytes(lender, passes) || !is_within_share(lender, borrower, cost)) {
        borrower->wanted = cost;
        enqueue_waiter(pool, borrower);
        return WEFT_E_AGAIN;
    }
    struct loan *loan = loan_new(&lender->loans, cost, borrower);
    if (!loan)
        return fail_with(WEFT_E_NO_MEMORY);
    if (borrower->wanted)
        stop_waiting(pool, borrower);
    charge_loan(lender, loan, passes);
    pool->claimed++;
    *receive = pool_make_receive(pool, loan_data(loan), length);
    return 0;
}

struct loan *fitting_find(const struct pool *pool, const void *data)
{
    return loan_find(&pool->lender->loans, data);
}

void fitting_take_back(struct pool *pool, struct loan *loan)
{
    struct lender *lender = pool->lender;
    struct borrower *borrower = loan->borrower;
    lender->held -= loan->cost;
    if (loan->passed == lender->turn)
        lender->passing -= loan->cost;
    else
        lender->advances++;
    borrower->held -= loan->cost;
    borrower->returned++;
    loan_free(&lender->loans, loan);
    if (borrower->wanted)
        enqueue_waiter(pool, borrower);
    free_if_unused(borrower);
}

void fitting_leave(struct conn *conn)
{
    struct borrower *borrower = conn->borrower;
    if (!borrower)
        return;
    stop_waiting(conn->pool, borrower);
    conn->borrower = NULL;
    borrower->conn = NULL;
    free_if_unused(borrower);
}

/* ---- Life cycle ---- */

static int check_fitting_options(const weft_pool_options *options)
{
    size_t total = options->lend_total, share = options->lend_share;
    if (!options->lend_size || options->lend_size > MAX_OP_LENGTH)
        return FAIL(WEFT_E_INVALID, "with 'lend_total', set 'lend_size' to the largest message");
    if (options->lend_count)
        return FAIL(WEFT_E_INVALID, "set either 'lend_count' or 'lend_total' to limit the pool");
    size_t largest = loan_cost(options->lend_size);
    if (!share && total / MIN_LARGEST_MESSAGES < largest)
        return FAIL(WEFT_E_INVALID,
                    "a few stopped peers could use up a 'lend_total' of %zu; make it at least %zu, "
                    "lower 'lend_size', or choose a 'lend_share'",
                    total, MIN_LARGEST_MESSAGES * largest);
    if (share && share < largest)
        return FAIL(WEFT_E_INVALID,
                    "a 'lend_share' of %zu has no room for a largest message; make it at least %zu",
                    share, largest);
    if (share > total)
        return FAIL(WEFT_E_INVALID, "'lend_share' is more than 'lend_total'; raise the total");
    return 0;
}

int fitting_open(struct pool *pool, const weft_pool_options *options)
{
    int status = check_fitting_options(options);
    if (status < 0)
        return status;
    pool->lender = malloc(sizeof *pool->lender);
    if (!pool->lender)
        return fail_with(WEFT_E_NO_MEMORY);
    size_t default_share = max_size(options->lend_total / SHARES, loan_cost(options->lend_size));
    *pool->lender = (struct lender){
        .max_length = options->lend_size,
        .total = options->lend_total,
        .share = options->lend_share ? options->lend_share : default_share,
        .turn = 1,
        .least_wanted = SIZE_MAX,
    };
    return loans_init(&pool->lender->loans, pool->context);
}

static void drop_loan(struct loan *loan)
{
    loan->borrower->held -= loan->cost;
    free_if_unused(loan->borrower);
}

void fitting_close(struct pool *pool)
{
    if (!pool->lender)
        return;
    loans_visit(&pool->lender->loans, drop_loan);
    loans_destroy(&pool->lender->loans);
    free(pool->lender);
}
