/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A thread that calls an adapter's proxy agents. An agent typically takes a mutex that the program
 * also holds around DAT calls, so it must run without the adapter's lock, and on no caller's stack.
 */
#ifndef DAT_AGENT_H
#define DAT_AGENT_H

#include <dat2/udat.h>

struct agents;

/* Null if memory or threads are short. */
struct agents *agents_start(void);

/* Has the thread call `agent`, after those before it. */
void agents_call(struct agents *agents, DAT_OS_WAIT_PROXY_AGENT agent, DAT_EVD_HANDLE evd);

/* Drops the calls not yet begun and waits for the thread, unless an agent calls it. Takes null. */
void agents_stop(struct agents *agents);

#endif
