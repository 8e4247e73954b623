/* SPDX-License-Identifier: BSD-3-Clause */
/* One side of a DAT conversation, and the steps and checks that the tests share. */
#ifndef TESTS_DAT_SIDE_H
#define TESTS_DAT_SIDE_H

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>

#include "harness.h"

#define QLEN 256
#define MEMORY_SIZE (4 * MIB)
#define PATIENCE ((DAT_TIMEOUT)PATIENCE_US)
#define A_MOMENT ((DAT_TIMEOUT)QUIET_US)
#define ALL_PRIVILEGES ((DAT_MEM_PRIV_FLAGS)(DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
#define SUPPRESS DAT_COMPLETION_SUPPRESS_FLAG
#define COOKIE(number) ((DAT_CONTEXT){ .as_64 = (number) })

#define assert_status(call, type) check_status(call, type, #call, __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, DAT_SUCCESS)

/* Takes the next event, which must be `number`. */
#define expect_event(evd, number) check_event(evd, number, __FILE__, __LINE__)

/* Takes the next event, which must be the plain completion of the operation `cookie`. */
#define expect_done(evd, cookie, status) check_done(evd, cookie, status, __FILE__, __LINE__)

#define assert_quiet(evd)                                                                          \
    assert_status(dat_evd_wait(evd, A_MOMENT, 1, &(DAT_EVENT){ 0 }, &(DAT_COUNT){ 0 }),            \
                  DAT_TIMEOUT_EXPIRED)

void check_status(DAT_RETURN status, DAT_RETURN type, const char *call, const char *file, int line);
DAT_EVENT check_event(DAT_EVD_HANDLE evd, unsigned number, const char *file, int line);
DAT_DTO_COMPLETION_EVENT_DATA check_done(DAT_EVD_HANDLE evd, uint64_t cookie,
                                         DAT_DTO_COMPLETION_STATUS status, const char *file,
                                         int line);

struct region {
    DAT_LMR_HANDLE lmr;
    DAT_LMR_CONTEXT local;
    DAT_RMR_CONTEXT remote;
    uint8_t *bytes;
};

/* An interface adapter on loopback, with a zone, dispatchers, an endpoint and a region. */
struct side {
    DAT_IA_HANDLE ia;
    DAT_PZ_HANDLE pz;
    DAT_EVD_HANDLE async, requests, connections, sent, received;
    DAT_EP_HANDLE ep;
    DAT_PSP_HANDLE psp;
    DAT_CONN_QUAL qualifier; /* of `psp` */
    struct region memory;    /* MEMORY_SIZE zeroes with every privilege */
};

void side_open(struct side *side);
void side_close(struct side *side);
void side_listen(struct side *side);

/* Another endpoint on the side's dispatchers. A null `attr` gives room for QLEN operations. */
DAT_EP_HANDLE side_endpoint(const struct side *side, const DAT_EP_ATTR *attr);
DAT_EP_ATTR roomy_attr(void);

DAT_EVD_HANDLE side_dispatcher(const struct side *side, DAT_COUNT qlen, DAT_EVD_FLAGS flags);

/* Registers the side's memory once more. */
struct region side_region(const struct side *side, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges);

DAT_IA_ADDRESS_PTR loopback(void);
DAT_RETURN dial(DAT_EP_HANDLE ep, DAT_CONN_QUAL qualifier, DAT_COUNT size, void *data);
DAT_CR_HANDLE next_request(const struct side *side);

/* Accepts the next request onto the side's endpoint, and waits for ESTABLISHED. */
void side_accept(const struct side *side);

/* Two sides in this process. Each has its own context and thread, as in two processes. */
void pair_open(struct side *client, struct side *server);
void pair_connect(const struct side *client, const struct side *server);
void pair_start(struct side *client, struct side *server); /* both of the above */
void pair_close(struct side *client, struct side *server);

DAT_EP_STATE state_of(DAT_EP_HANDLE ep);
DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT *event);

DAT_LMR_TRIPLET local_at(const struct region *region, size_t offset, size_t length);
DAT_RMR_TRIPLET remote_at(const struct region *region, size_t offset, size_t length);

/* Posts of one segment of the side's memory, on its endpoint. */
DAT_RETURN post_send(const struct side *side, size_t offset, size_t length, uint64_t cookie,
                     DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_recv(const struct side *side, size_t offset, size_t length, uint64_t cookie);
DAT_RETURN post_write(const struct side *side, size_t offset, DAT_RMR_TRIPLET to, uint64_t cookie,
                      DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_read(const struct side *side, size_t offset, DAT_RMR_TRIPLET from, uint64_t cookie);

DAT_RETURN post_software_event(DAT_EVD_HANDLE evd, void *pointer);

/* Orders remote accesses to the side's memory before this thread's, in a way that TSan sees. */
void side_sync(const struct side *side);

#endif
