/* SPDX-License-Identifier: BSD-3-Clause */
/* Returning the pages of an idle tcp pipe's buffers to the kernel. */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "pipe/tcp/state.h"

#define TRIM_PERIOD (500 * MILLISECOND)

/* Skips a buffer that is not empty; later traffic starts the timer again. */
static void tcp_trim_buffers(struct timer *timer)
{
    struct tcp *tcp = CONTAINER_OF(timer, struct tcp, trim_timer);
    if (tcp->buffers_used) {
        tcp->buffers_used = false;
        loop_start_timer(tcp->pipe.host.loop, timer, TRIM_PERIOD, tcp_trim_buffers);
        return;
    }
    if (!tcp->pipe.in_length)
        memory_drop_pages(tcp->in + TCP_IDLE_SIZE, tcp->in + TCP_IN_SIZE, MADV_DONTNEED);
    if (!gather_length(&tcp->out))
        memory_drop_pages(tcp->out.bytes + TCP_IDLE_SIZE, tcp->out.bytes + GATHER_CAPACITY,
                          MADV_DONTNEED);
}

NOINLINE void tcp_note_buffers_used(struct tcp *tcp)
{
    tcp->buffers_used = true;
    if (!timer_running(&tcp->trim_timer))
        loop_start_timer(tcp->pipe.host.loop, &tcp->trim_timer, TRIM_PERIOD, tcp_trim_buffers);
}
