/* SPDX-License-Identifier: BSD-3-Clause */
/* Connected librpma peers for tests, in one process or in two, and checks on their completions. */
#ifndef TESTS_RPMA_FIXTURE_H
#define TESTS_RPMA_FIXTURE_H

#include "harness.h"

#include <librpma.h>

#define SIDE_MEMORY (64 * KIB)
#define ALWAYS RPMA_F_COMPLETION_ALWAYS
#define ON_ERROR RPMA_F_COMPLETION_ON_ERROR
#define A_WHILE (30 * MILLISECOND) /* for showing that something does not happen */

enum {
    DESCRIPTOR_SIZE = 21,
    VOLATILE_USAGE = 0xff & ~RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT,
};

#define assert_ok(call) assert_int_equal(call, 0)

struct port {
    char text[8];
};

/* One end. The two ends trade the descriptors of their `mr` as private data. */
struct side {
    struct rpma_peer *peer;
    struct rpma_ep *ep;
    struct rpma_conn *conn;
    struct rpma_cq *cq;
    struct rpma_cq *rcq;
    uint8_t *memory; /* SIDE_MEMORY zeroes */
    struct rpma_mr_local *mr;
    struct rpma_mr_remote *remote;
};

struct pair {
    struct side client, server;
    struct port port;
};

/* An `op_context` that comes back as this `wr_id`. */
static inline const void *id(uintptr_t number)
{
    return (const void *)number;
}

/* A loopback port that nothing listens on, and that no other process will be given. */
struct port reserve_port(void);

struct rpma_peer *new_peer(void);
struct rpma_conn_cfg *new_cfg(uint32_t rcq_size, bool shared_channel);
struct rpma_mr_local *new_region(struct side *side, void *data, size_t size, int usage);
struct rpma_mr_remote *remote_of(const struct rpma_mr_local *mr);
void allow_persistent_flush(struct rpma_conn *conn);
void set_nonblocking(int fd);

void side_open(struct side *side);
struct port side_listen(struct side *side);
struct rpma_conn_req *side_request(struct side *side, struct port port, struct rpma_conn_cfg *cfg);
struct rpma_conn_req *side_next_request(struct side *side, struct rpma_conn_cfg *cfg);
void side_connect(struct side *side, struct rpma_conn_req *req);
void side_await_established(struct side *side);

/* side_hang_up() deletes the connection, and side_close() everything. Each call must succeed. */
void side_hang_up(struct side *side);
void side_close(struct side *side);

/* Each opens and connects a side. One process calls side_serve(), and the other side_dial(). */
void side_serve(struct side *side, struct peer *other, struct rpma_conn_cfg *cfg);
void side_dial(struct side *side, struct peer *other, struct rpma_conn_cfg *cfg);

/* Both sides in this process. pair_open() listens, connects and deletes `cfg`. */
void pair_listen(struct pair *pair);
void pair_connect(struct pair *pair, struct rpma_conn_cfg *client, struct rpma_conn_cfg *server);
void pair_open(struct pair *pair, struct rpma_conn_cfg *cfg);
void pair_close(struct pair *pair);

/* Polls for one completion. */
struct ibv_wc next_completion(struct rpma_cq *cq);

#define expect_success(cq, id, opcode) check_success(cq, id, opcode, __FILE__, __LINE__)
#define expect_failure(cq, id, status) check_failure(cq, id, status, __FILE__, __LINE__)
#define expect_event(conn, event) check_event(conn, event, __FILE__, __LINE__)
#define expect_empty(cq)                                                                           \
    assert_int_equal(rpma_cq_get_wc(cq, 1, &(struct ibv_wc){ 0 }, NULL), RPMA_E_NO_COMPLETION)

struct ibv_wc check_success(struct rpma_cq *cq, uint64_t wr_id, enum ibv_wc_opcode opcode,
                            const char *file, int line);
struct ibv_wc check_failure(struct rpma_cq *cq, uint64_t wr_id, enum ibv_wc_status status,
                            const char *file, int line);
void check_event(struct rpma_conn *conn, enum rpma_conn_event event, const char *file, int line);

/* Collects the library's messages from now on, as "level: text" lines. One thread only. */
const char *capture_log(void);

#endif
