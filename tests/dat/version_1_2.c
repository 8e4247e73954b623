/* SPDX-License-Identifier: BSD-3-Clause */
/* A DAT 1.2 program, built as users build one: with <dat/udat.h> of the install, and -ldat. */
#include <dat/udat.h>

#include <stdlib.h>
#include <string.h>

#include "harness.h"

#define QLEN 16
#define MEMORY_SIZE MIB
#define PART ((size_t)70001)
#define PATIENCE ((DAT_TIMEOUT)PATIENCE_US)
#define COOKIE(number) ((DAT_CONTEXT){ .as_64 = (number) })
#define PLAIN DAT_COMPLETION_DEFAULT_FLAG

#define assert_status(call, type) assert_int_equal(DAT_GET_TYPE(call), type)
#define assert_ok(call) assert_int_equal(call, DAT_SUCCESS)

_Static_assert(DAT_VERSION_MAJOR == 1 && DAT_VERSION_MINOR == 2, "programs test the version");
_Static_assert(sizeof(DAT_LMR_TRIPLET) == 24 && sizeof(DAT_RMR_TRIPLET) == 24,
               "programs send triplets to their peers");
#ifdef DAT_EXTENSIONS
#error "programs take this macro to mean DAT 2.0"
#endif

/* An adapter on loopback. Its endpoint sends all events but those of receives to `events`. */
struct host {
    DAT_IA_HANDLE ia;
    DAT_PZ_HANDLE pz;
    DAT_EVD_HANDLE events, received;
    DAT_EP_HANDLE ep;
    DAT_LMR_HANDLE lmr;
    DAT_LMR_CONTEXT lmr_context;
    DAT_RMR_CONTEXT rmr_context;
    uint8_t *bytes;
};

static DAT_RETURN open_as(const char *name, DAT_UINT32 major, DAT_UINT32 minor, DAT_IA_HANDLE *ia)
{
    char copy[DAT_NAME_MAX_LENGTH];

    snprintf(copy, sizeof(copy), "%s", name);
    return dat_ia_openv(copy, QLEN, &(DAT_EVD_HANDLE){ NULL }, ia, major, minor, DAT_FALSE);
}

static void host_open(struct host *host)
{
    DAT_VLEN size;
    DAT_VADDR address;

    *host = (struct host){ .bytes = zeroes_new(MEMORY_SIZE) };
    setenv("WEFT_DAT_INTERFACE", "lo", 1);
    assert_ok(dat_ia_open((char[]){ "OpenIB-cma" }, QLEN, &(DAT_EVD_HANDLE){ NULL }, &host->ia));
    assert_ok(dat_pz_create(host->ia, &host->pz));
    assert_ok(dat_evd_create(host->ia, QLEN, NULL, DAT_EVD_DEFAULT_FLAG, &host->events));
    assert_ok(dat_evd_create(host->ia, QLEN, NULL, DAT_EVD_DTO_FLAG, &host->received));
    assert_ok(dat_ep_create(host->ia, host->pz, host->received, host->events, host->events, NULL,
                            &host->ep));
    assert_ok(dat_lmr_create(host->ia, DAT_MEM_TYPE_VIRTUAL,
                             (DAT_REGION_DESCRIPTION){ host->bytes }, MEMORY_SIZE, host->pz,
                             DAT_MEM_PRIV_ALL_FLAG, &host->lmr, &host->lmr_context,
                             &host->rmr_context, &size, &address));
    assert_int_equal(size, MEMORY_SIZE);
    assert_int_equal(address, (uintptr_t)host->bytes);
}

static void host_close(struct host *host)
{
    assert_ok(dat_ia_close(host->ia, DAT_CLOSE_ABRUPT_FLAG));
    free(host->bytes);
}

/* Filled by position, and with a dirty `pad`, which programs often leave unset. */
static DAT_LMR_TRIPLET segment_at(const struct host *host, size_t offset, DAT_VLEN length)
{
    return (DAT_LMR_TRIPLET){ host->lmr_context, ~0u, (uintptr_t)host->bytes + offset, length };
}

static DAT_RMR_TRIPLET whole_memory(const struct host *host)
{
    return (DAT_RMR_TRIPLET){ host->rmr_context, ~0u, (uintptr_t)host->bytes, MEMORY_SIZE };
}

static DAT_EVENT_DATA next_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
    DAT_EVENT event = { 0 };

    assert_ok(dat_evd_wait(evd, PATIENCE, 1, &event, &(DAT_COUNT){ 0 }));
    assert_int_equal(event.event_number, number);
    assert_ptr_equal(event.evd_handle, evd);
    return event.event_data;
}

static void expect_done(DAT_EVD_HANDLE evd, uint64_t cookie, DAT_VLEN length)
{
    DAT_DTO_COMPLETION_EVENT_DATA done =
        next_event(evd, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;

    assert_int_equal(done.status, DAT_DTO_SUCCESS);
    assert_int_equal(done.user_cookie.as_64, cookie);
    assert_int_equal(done.transfered_length, length);
}

static DAT_CONN_QUAL host_listen(const struct host *host)
{
    DAT_CONN_QUAL qualifier;

    assert_ok(dat_psp_create_any(host->ia, &qualifier, host->events, DAT_PSP_CONSUMER_FLAG,
                                 &(DAT_PSP_HANDLE){ NULL }));
    return qualifier;
}

static void host_dial(const struct host *host, DAT_CONN_QUAL qualifier)
{
    struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

    assert_ok(dat_ep_connect(host->ep, (DAT_IA_ADDRESS_PTR)&address, qualifier, PATIENCE, 0, NULL,
                             DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static DAT_CR_HANDLE next_request(const struct host *host)
{
    return next_event(host->events, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle;
}

/* The accept's private data is a triplet for the host's memory. */
static void host_accept(const struct host *host)
{
    DAT_RMR_TRIPLET memory = whole_memory(host);

    assert_ok(dat_cr_accept(next_request(host), host->ep, sizeof(memory), &memory));
    next_event(host->events, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static DAT_RMR_TRIPLET await_accept(const struct host *host)
{
    DAT_CONNECTION_EVENT_DATA accepted =
        next_event(host->events, DAT_CONNECTION_EVENT_ESTABLISHED).connect_event_data;
    DAT_RMR_TRIPLET memory;

    assert_int_equal(accepted.private_data_size, sizeof(memory));
    memcpy(&memory, accepted.private_data, sizeof(memory));
    return memory;
}

/* Connects two hosts in this process, and returns the triplet for the server's memory. */
static DAT_RMR_TRIPLET join_hosts(const struct host *client, const struct host *server)
{
    host_dial(client, host_listen(server));
    host_accept(server);
    return await_accept(client);
}

/* ---- Between two processes ---- */

/* Its memory has four parts: the target of a write, the source of a read, and two for a message. */
static void serve_transfers(struct peer *test, void *arg)
{
    struct host host;

    (void)arg;
    host_open(&host);
    pattern_fill(host.bytes + PART, PART, 2);
    DAT_LMR_TRIPLET halves[] = { segment_at(&host, 3 * PART, PART),
                                 segment_at(&host, 2 * PART, PART) };
    assert_ok(dat_ep_post_recv(host.ep, 2, halves, COOKIE(1), PLAIN));
    assert_ok(dat_ep_post_recv(host.ep, 0, NULL, COOKIE(2), PLAIN));
    DAT_CONN_QUAL qualifier = host_listen(&host);
    peer_send(test, &qualifier, sizeof(qualifier));
    host_accept(&host);

    expect_done(host.received, 1, 2 * PART);
    assert_pattern(host.bytes + 3 * PART, PART, 1);
    assert_pattern(host.bytes + 2 * PART, PART, 2);
    assert_pattern(host.bytes, PART, 1);
    expect_done(host.received, 2, 0);
    next_event(host.events, DAT_CONNECTION_EVENT_DISCONNECTED);
    host_close(&host);
}

static void writes_reads_and_sends_move_their_data(void)
{
    struct peer *server = peer_start(serve_transfers, NULL);
    struct host host;
    DAT_CONN_QUAL qualifier;

    host_open(&host);
    peer_receive(server, &qualifier, sizeof(qualifier));
    host_dial(&host, qualifier);
    DAT_RMR_TRIPLET remote = await_accept(&host);
    DAT_LMR_TRIPLET parts[] = { segment_at(&host, 0, PART), segment_at(&host, 2 * PART, PART) };

    pattern_fill(host.bytes, PART, 1);
    assert_ok(dat_ep_post_rdma_write(host.ep, 1, &parts[0], COOKIE(1), &remote, PLAIN));
    expect_done(host.events, 1, PART);
    remote.target_address += PART;
    remote.segment_length = PART;
    assert_ok(dat_ep_post_rdma_read(host.ep, 1, &parts[1], COOKIE(2), &remote, PLAIN));
    expect_done(host.events, 2, PART);
    assert_pattern(host.bytes + 2 * PART, PART, 2);

    /* As in NetPIPE: a send without a completion, and then one without segments. */
    assert_ok(dat_ep_post_send(host.ep, 2, parts, COOKIE(3),
                               DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG));
    assert_ok(dat_ep_post_send(host.ep, 0, NULL, COOKIE(4), PLAIN));
    expect_done(host.events, 4, 0);
    assert_ok(dat_ep_disconnect(host.ep, DAT_CLOSE_ABRUPT_FLAG));
    peer_finish(server);
    host_close(&host);
}

/* ---- The other calls that differ from DAT 2.0 ---- */

static void the_adapter_has_version_1_2_and_the_openib_names(void)
{
    DAT_PROVIDER_INFO info, *list[] = { &info };
    DAT_PROVIDER_ATTR attr;
    DAT_IA_HANDLE ia;
    DAT_COUNT count;

    assert_ok(dat_registry_list_providers(1, &count, list));
    assert_true(info.dapl_version_major == 1 && info.dapl_version_minor == 2);
    const char *names[] = { info.ia_name, "OpenIB-cma-name", "OpenIB-mlx4_0-1" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_ok(open_as(names[i], 1, (DAT_UINT32)i, &ia));
        assert_ok(dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
        assert_true(attr.dapl_version_major == 1 && attr.dapl_version_minor == 2);
        assert_ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
    }
    assert_int_equal(DAT_GET_SUBTYPE(open_as("my-OpenIB-0", 1, 2, &ia)), DAT_NAME_NOT_REGISTERED);
    assert_int_equal(DAT_GET_SUBTYPE(open_as("weft", 1, 3, &ia)), DAT_MINOR_NOT_FOUND);
    assert_int_equal(DAT_GET_SUBTYPE(open_as("weft", 2, 0, &ia)), DAT_MAJOR_NOT_FOUND);
}

static void a_request_can_be_rejected(void)
{
    struct host client, server;

    host_open(&client);
    host_open(&server);
    host_dial(&client, host_listen(&server));
    assert_ok(dat_cr_reject(next_request(&server)));
    next_event(client.events, DAT_CONNECTION_EVENT_PEER_REJECTED);
    host_close(&client);
    host_close(&server);
}

static void a_bind_finds_its_region_by_the_context(void)
{
    struct host client, server;
    DAT_RMR_HANDLE rmr;
    DAT_RMR_PARAM param = { 0 };

    host_open(&client);
    host_open(&server);
    join_hosts(&client, &server);
    DAT_LMR_TRIPLET window = segment_at(&server, PART, PART), source = segment_at(&client, 0, PART);
    DAT_RMR_TRIPLET remote = { .target_address = window.virtual_address, .segment_length = PART };
    assert_ok(dat_rmr_create(server.pz, &rmr));
    assert_ok(dat_rmr_bind(rmr, &window, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, server.ep, COOKIE(7),
                           PLAIN, &remote.rmr_context));
    DAT_EVENT_DATA bound = next_event(server.events, DAT_RMR_BIND_COMPLETION_EVENT);
    assert_int_equal(bound.rmr_completion_event_data.status, DAT_RMR_BIND_SUCCESS);
    assert_int_equal(bound.rmr_completion_event_data.user_cookie.as_64, 7);

    assert_ok(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
    window.pad = 0;
    assert_memory_equal(&param.lmr_triplet, &window, sizeof(window));
    assert_true(param.ia_handle == server.ia && param.pz_handle == server.pz);
    assert_int_equal(param.mem_priv, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
    assert_int_equal(param.rmr_context, remote.rmr_context);

    pattern_fill(client.bytes, PART, 3);
    assert_ok(dat_ep_post_rdma_write(client.ep, 1, &source, COOKIE(8), &remote, PLAIN));
    expect_done(client.events, 8, PART);
    assert_ok(dat_lmr_sync_rdma_write(server.ia, &window, 1));
    assert_pattern(server.bytes + PART, PART, 3);

    assert_status(dat_lmr_free(server.lmr), DAT_INVALID_STATE);
    window.lmr_context = ~0u;
    assert_status(dat_rmr_bind(rmr, &window, 0, server.ep, COOKIE(9), PLAIN, NULL),
                  DAT_INVALID_HANDLE);
    host_close(&client);
    host_close(&server);
}

static void a_shared_queue_receives_and_can_be_polled(void)
{
    struct host client, server;
    DAT_SRQ_ATTR attr = { .max_recv_dtos = 1, .max_recv_iov = 1 };
    DAT_SRQ_HANDLE srq;
    DAT_EVENT event = { 0 };

    host_open(&client);
    host_open(&server);
    assert_ok(dat_srq_create(server.ia, server.pz, &attr, &srq));
    assert_ok(dat_ep_create_with_srq(server.ia, server.pz, server.received, server.events,
                                     server.events, srq, NULL, &server.ep));
    DAT_LMR_TRIPLET room = segment_at(&server, 0, 2 * PART), message = segment_at(&client, 0, PART);
    assert_ok(dat_srq_post_recv(srq, 1, &room, COOKIE(1)));
    join_hosts(&client, &server);
    pattern_fill(client.bytes, PART, 4);
    assert_ok(dat_ep_post_send(client.ep, 1, &message, COOKIE(2), PLAIN));

    WAIT_UNTIL(dat_evd_dequeue(server.received, &event) == DAT_SUCCESS);
    assert_pattern(server.bytes, PART, 4);
    /* A failed dequeue leaves the last event in place. */
    assert_int_equal(dat_evd_dequeue(server.received, &event), DAT_QUEUE_EMPTY);
    assert_ptr_equal(event.event_data.dto_completion_event_data.ep_handle, server.ep);
    assert_int_equal(event.event_data.dto_completion_event_data.transfered_length, PART);
    host_close(&client);
    host_close(&server);
}

static void ignore_trigger(DAT_PVOID instance_data, DAT_EVD_HANDLE evd)
{
    (void)instance_data;
    (void)evd;
}

static void software_events_and_agents_keep_their_pointers(void)
{
    struct host host;
    DAT_EVENT posted = { DAT_SOFTWARE_EVENT, .event_data.software_event_data.pointer = &host };
    DAT_CNO_HANDLE cno;
    DAT_CNO_PARAM param = { 0 };

    host_open(&host);
    assert_ok(dat_evd_post_se(host.events, &posted));
    assert_ptr_equal(next_event(host.events, DAT_SOFTWARE_EVENT).software_event_data.pointer,
                     &host);

    assert_ok(dat_cno_create(host.ia, (DAT_OS_WAIT_PROXY_AGENT){ &host, ignore_trigger }, &cno));
    assert_ok(dat_cno_query(cno, DAT_CNO_FIELD_IA_HANDLE | DAT_CNO_FIELD_AGENT, &param));
    assert_ptr_equal(param.ia_handle, host.ia);
    assert_true(param.agent.instance_data == &host &&
                param.agent.proxy_agent_func == ignore_trigger);
    assert_ok(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
    assert_ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
    assert_true(!param.agent.instance_data && !param.agent.proxy_agent_func);
    host_close(&host);
}

/* ---- Bad input ---- */

static void a_length_of_more_than_32_bits_does_not_wrap(void)
{
    const DAT_VLEN huge = (UINT64_C(1) << 32) + 1;
    struct host client, server;

    host_open(&client);
    host_open(&server);
    DAT_RMR_TRIPLET remote = join_hosts(&client, &server);
    DAT_LMR_TRIPLET segments[] = { segment_at(&client, 0, PART), segment_at(&client, 0, huge) };
    assert_status(dat_ep_post_send(client.ep, 1, &segments[1], COOKIE(1), PLAIN), DAT_LENGTH_ERROR);
    assert_status(dat_lmr_sync_rdma_read(client.ia, segments, 2), DAT_INVALID_PARAMETER);
    remote.segment_length = huge;
    assert_ok(dat_ep_post_rdma_read(client.ep, 1, segments, COOKIE(2), &remote, PLAIN));
    expect_done(client.events, 2, PART);
    host_close(&client);
    host_close(&server);
}

static void null_pointers_and_bad_counts_are_refused(void)
{
    struct host client, server;
    DAT_LMR_TRIPLET empty[WEFT_DAT_MAX_SEGMENTS + 1] = { 0 };

    host_open(&client);
    host_open(&server);
    join_hosts(&client, &server);
    const DAT_RETURN statuses[] = {
        dat_ep_post_send(client.ep, COUNT_OF(empty), empty, COOKIE(0), PLAIN),
        dat_ep_post_send(client.ep, -1, empty, COOKIE(0), PLAIN),
        dat_ep_post_recv(client.ep, 1, NULL, COOKIE(0), PLAIN),
        dat_ep_post_rdma_write(client.ep, 1, empty, COOKIE(0), NULL, PLAIN),
        dat_lmr_sync_rdma_read(client.ia, NULL, 1),
        dat_evd_dequeue(client.events, NULL),
        dat_evd_wait(client.events, 0, 1, NULL, &(DAT_COUNT){ 0 }),
        dat_evd_post_se(client.events, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_status(statuses[i], DAT_INVALID_PARAMETER);
    host_close(&client);
    host_close(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(writes_reads_and_sends_move_their_data),
        ISOLATED_TEST(the_adapter_has_version_1_2_and_the_openib_names),
        ISOLATED_TEST(a_request_can_be_rejected),
        ISOLATED_TEST(a_bind_finds_its_region_by_the_context),
        ISOLATED_TEST(a_shared_queue_receives_and_can_be_polled),
        ISOLATED_TEST(software_events_and_agents_keep_their_pointers),
        ISOLATED_TEST(a_length_of_more_than_32_bits_does_not_wrap),
        ISOLATED_TEST(null_pointers_and_bad_counts_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
