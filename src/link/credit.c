/* SPDX-License-Identifier: BSD-3-Clause */
/* Windows, their budget, and the credit that advertises them. */
#include "link/credit.h"

#define RECALL_PERIOD SECOND

enum { MAX_WIDE = UINT16_MAX };

/* Goes through the context, since an orphan has no link. Links are the first transport. */
static struct windows *windows_of(const struct channel *channel)
{
    return &CONTAINER_OF(channel->conn->context->transports[0], struct links, transport)->windows;
}

/* The window that the peer is told of. It may still use the wide one until it confirms a recall. */
static uint32_t advertised_window(const struct target *in)
{
    return in->window == WINDOW_WIDE ? WIRE_WINDOW : WIRE_MIN_WINDOW;
}

static uint32_t allowed_window(const struct target *in)
{
    return in->window == WINDOW_NARROW ? WIRE_MIN_WINDOW : WIRE_WINDOW;
}

static uint64_t cost_started(const struct target *in)
{
    return in->granted + (uint64_t)(advertised_window(in) / 2 - in->until_credit);
}

/* Sets the window. New credit is due once half of it has been used, counting from now. */
static void restart_count(struct target *in, enum window_state window)
{
    in->granted = cost_started(in);
    in->window = (uint8_t)window;
    in->until_credit = advertised_window(in) / 2;
}

static void schedule_credit(struct channel *channel)
{
    channel->in.credit_due = true;
    channel_schedule(channel, true);
}

/* ---- The budget ---- */

int windows_open(struct windows *windows, size_t budget)
{
    *windows =
        (struct windows){ .budget = budget, .capacity = min_size(budget / WIRE_WINDOW, MAX_WIDE) };
    windows->wide = calloc(windows->capacity + 1, sizeof(struct channel *));
    return windows->wide ? 0 : fail_with(WEFT_E_NO_MEMORY);
}

void windows_close(struct windows *windows)
{
    timer_stop(&windows->recall);
    map_free(&windows->stalled);
    free(windows->wide);
}

static void take_wide_slot(struct windows *windows, struct channel *channel)
{
    channel->in.slot = (uint16_t)++windows->count;
    windows->wide[channel->in.slot] = channel;
    restart_count(&channel->in, WINDOW_WIDE);
}

/* Tells the peer that its window is wide. The channel has a slot. */
static void announce_wide(struct channel *channel)
{
    channel->in.window_flags |= WINDOW_FLAG_WIDE;
    schedule_credit(channel);
}

/* The channel's key in `stalled`: unique among a context's connections, and not 0. */
static uint32_t key_of(const struct channel *channel)
{
    return (uint32_t)(uintptr_t)channel->conn->handle;
}

/* Passes the slot to a stalled channel, whose sender has no credit left with which to ask. */
static void free_wide_slot(struct windows *windows, struct channel *channel)
{
    struct channel *last = windows->wide[windows->count--];
    last->in.slot = channel->in.slot;
    windows->wide[last->in.slot] = last;
    channel->in.slot = 0;

    size_t position = 0;
    for (struct channel *next = NULL; (next = map_take_any(&windows->stalled, &position));) {
        if (next->link) {
            take_wide_slot(windows, next);
            announce_wide(next);
            link_defer(next->link);
            return;
        }
    }
}

static void recall_idle(struct timer *timer);

static void recall_soon(struct windows *windows, struct loop *loop)
{
    if (windows->count && !timer_running(&windows->recall))
        loop_start_timer(loop, &windows->recall, RECALL_PERIOD, recall_idle);
}

static void recall_idle(struct timer *timer)
{
    struct windows *windows = CONTAINER_OF(timer, struct windows, recall);
    for (size_t slot = 1; slot <= windows->count; slot++) {
        struct channel *channel = windows->wide[slot];
        struct target *in = &channel->in;
        if (in->window != WINDOW_WIDE || in->unexpected.head || channel->conn->phase != PHASE_OPEN)
            continue;
        if (!in->renewed) {
            restart_count(in, WINDOW_RECALLED);
            in->window_flags =
                (uint8_t)((in->window_flags & ~WINDOW_FLAG_WIDE) | WINDOW_FLAG_RECALL);
            schedule_credit(channel);
            link_defer(channel->link);
        } else if (windows->stalled.count) {
            recall_soon(windows, &channel->conn->context->loop);
        }
        in->renewed = false;
    }
}

/* Gives a narrow channel a wide window. False if the budget has none free. */
static bool widen_window(struct channel *channel)
{
    struct windows *windows = windows_of(channel);
    if (windows->count == windows->capacity) {
        recall_soon(windows, &channel->conn->context->loop);
        return false;
    }
    take_wide_slot(windows, channel);
    announce_wide(channel);
    return true;
}

/* Whether enough waits that the sender on a narrow channel may lack credit for its next frame. */
static bool may_be_stalled(const struct target *in)
{
    return in->unexpected_cost > WIRE_MIN_WINDOW / 8;
}

/*
 * Wire version 1 has only the fixed window of the hello, so it gets a wide one outside the budget.
 */
void credit_open(struct channel *channel, struct frame *frame)
{
    struct windows *windows = windows_of(channel);
    channel->in.until_credit = advertised_window(&channel->in) / 2;
    if (channel->link->version == WIRE_OLDEST_VERSION)
        restart_count(&channel->in, WINDOW_WIDE);
    else if (2 * windows->count < windows->capacity)
        take_wide_slot(windows, channel);
    else
        credit_add(channel, frame);
}

void credit_close(struct channel *channel)
{
    if (channel->in.slot)
        free_wide_slot(windows_of(channel), channel);
}

uint64_t credit_first_limit(const struct link *link, const struct frame *frame)
{
    return frame->flags & FRAME_HAS_CREDIT ? min_size(frame->credit.limit, link->peer_window)
                                           : link->peer_window;
}

/* ---- Advertising credit ---- */

/*
 * A pool's receives are not reserved for any one connection, so only the used ones are advertised.
 */
void credit_add(const struct channel *channel, struct frame *frame)
{
    const struct conn *conn = channel->conn;
    bool is_first = frame->type == FRAME_CONNECT || frame->type == FRAME_ACCEPT;
    frame->flags |= FRAME_HAS_CREDIT;
    frame->credit.limit = cost_started(&channel->in) + advertised_window(&channel->in);
    frame->credit.receives =
        conn->pool || is_first ? conn->counters.received : conn->receives_posted;
}

NOINLINE void credit_make_due(struct channel *channel)
{
    struct target *in = &channel->in;
    if ((int16_t)(in->covered - channel->conn->counters.received) > 0)
        return;
    in->credit_due = in->renewed = true;
    /*
     * It is urgent only if the peer is short of credit. Otherwise the program's reply goes first.
     */
    channel_schedule(channel, in->until_credit < -(int64_t)advertised_window(in) / 4);
}

void credit_prepare(struct channel *channel, struct frame *frame)
{
    struct target *in = &channel->in;
    if (in->credit_due && in->until_credit < 0 && in->window == WINDOW_NARROW)
        widen_window(channel);
    if (in->credit_due)
        credit_add(channel, frame);
    frame->flags |= in->window_flags ? FRAME_HAS_ARGUMENT : 0;
    frame->argument = in->window_flags;
}

/*
 * A message that has a receive needs no credit. So no new credit is due until half the advertised
 * receives are used. Returns the count of received messages at that point.
 */
static uint16_t count_covered(const struct channel *channel, uint64_t receives)
{
    enum { MAX_LEAD = 2048 }; /* keeps the 16-bit comparison valid */
    uint64_t received = channel->conn->counters.received;
    size_t lead = channel->link->version == WIRE_OLDEST_VERSION ? 0 : receives - received;
    return (uint16_t)(received + min_size(lead, MAX_LEAD) / 2);
}

void credit_sent(struct channel *channel, const struct frame *frame)
{
    struct target *in = &channel->in;
    if (in->credit_due) {
        restart_count(in, in->window);
        in->covered = count_covered(channel, frame->credit.receives);
        if (frame->credit.receives > in->advertised_receives &&
            channel->link->version != WIRE_OLDEST_VERSION)
            in->advertised_receives = frame->credit.receives;
    }
    in->credit_due = false;
    in->window_flags = 0;
}

/* The peer has confirmed a recall. The channel keeps its wide window if it has begun to need it. */
static void end_recall(struct channel *channel)
{
    struct target *in = &channel->in;
    if (may_be_stalled(in) || in->replies_made - in->replies_sent > WIRE_MAX_REPLIES) {
        restart_count(in, WINDOW_WIDE);
        announce_wide(channel);
    } else {
        in->window = WINDOW_NARROW;
        free_wide_slot(windows_of(channel), channel);
    }
}

int credit_take_window_flags(struct channel *channel, uint32_t flags)
{
    if (channel->link->version == WIRE_OLDEST_VERSION)
        return 0;
    if (flags & WINDOW_FLAG_WIDE) {
        channel->out.is_wide = true;
        channel_schedule(channel, true);
    }
    if (flags & WINDOW_FLAG_RECALL) {
        channel->out.is_wide = false;
        channel->in.window_flags |= WINDOW_FLAG_RECALLED;
        channel_schedule(channel, true);
    }
    if (!(flags & WINDOW_FLAG_RECALLED))
        return 0;
    if (channel->in.window != WINDOW_RECALLED || channel->in.window_flags & WINDOW_FLAG_RECALL)
        return link_violation("it confirmed a recall that was never made");
    end_recall(channel);
    return 0;
}

/* ---- Unexpected operations ---- */

/* True after a cancel: the peer may send, without credit, a message whose receive is gone. */
static bool has_advertised_too_many(const struct channel *channel)
{
    return !channel->conn->pool && channel->in.advertised_receives > channel->conn->receives_posted;
}

bool credit_withdraw_receive(struct channel *channel)
{
    if (!has_advertised_too_many(channel))
        return false;
    channel->in.covered = (uint16_t)channel->conn->counters.received;
    schedule_credit(channel);
    return true;
}

static size_t overdraft_limit(const struct windows *windows)
{
    return min_size(max_size(windows->budget, DEFAULT_WAITING_BYTES), INT32_MAX);
}

size_t credit_capacity(const struct channel *channel)
{
    return WIRE_WINDOW +
           (has_advertised_too_many(channel) ? overdraft_limit(windows_of(channel)) : 0);
}

static int overdraw(struct channel *channel, size_t cost)
{
    struct windows *windows = windows_of(channel);
    if (!has_advertised_too_many(channel))
        return link_violation("it sent more than its window allows");
    if (cost > overdraft_limit(windows) - windows->overdraft)
        return WEFT_E_LIMIT;
    windows->overdraft += cost;
    channel->in.overdraft += (uint32_t)cost;
    return 0;
}

int credit_charge(struct channel *channel, size_t cost)
{
    struct target *in = &channel->in;
    if (in->unexpected_cost + cost > allowed_window(in))
        return overdraw(channel, cost);
    in->unexpected_cost += (uint32_t)cost;
    /*
     * Widen the window of a stalled sender: its program may wait for the send before receives are
     * posted.
     */
    if (in->window != WINDOW_NARROW || !may_be_stalled(in))
        return 0;
    if (!widen_window(channel) && !map_get(&windows_of(channel)->stalled, key_of(channel)))
        /* On failure it just stays narrow. */
        map_put(&windows_of(channel)->stalled, key_of(channel), channel);
    return 0;
}

void credit_discharge(struct channel *channel, size_t cost)
{
    struct target *in = &channel->in;
    size_t repaid = min_size(cost, in->overdraft);
    struct windows *windows = windows_of(channel);
    windows->overdraft -= repaid;
    in->overdraft -= (uint32_t)repaid;
    in->unexpected_cost -= (uint32_t)(cost - repaid);
    context_note_freed(channel->conn->context, cost);
    if (!windows->stalled.count || may_be_stalled(in))
        return;
    map_remove(&windows->stalled, key_of(channel));
    if (in->slot)
        recall_soon(windows, &channel->conn->context->loop); /* its wide window may be idle now */
}
