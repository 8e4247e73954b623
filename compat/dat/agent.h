/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A thread that calls an adapter's proxy agents. An agent typically takes a mutex that the program
 * also holds around DAT calls, so it must run without the adapter's lock, and on no caller's stack.
 */
#ifndef DAT_AGENT_H
#define DAT_AGENT_H

#include <dat2/udat.h>

struct agents;

/* Returns null if the thread cannot be started. */
struct agents *agents_start(void);

/* Queues a call of `agent`. Calls run in order. */
void agents_call(struct agents *agents, DAT_OS_WAIT_PROXY_AGENT agent, DAT_EVD_HANDLE evd);

/*
 * Drops the queued calls, and joins the thread, or detaches it if an agent is the caller. `agents`
 * may be null.
 */
void agents_stop(struct agents *agents);

#endif
