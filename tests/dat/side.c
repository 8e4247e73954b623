/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps and checks that the DAT tests share. */
#include "side.h"

#include <stdlib.h>
#include <string.h>

void check_status(DAT_RETURN status, DAT_RETURN type, const char *call, const char *file, int line)
{
    const char *got, *detail, *wanted;

    if (DAT_GET_TYPE(status) == type)
        return;
    dat_strerror(status, &got, &detail);
    dat_strerror(type, &wanted, NULL);
    fail_at(file, line, "%s gave %s %s, not %s", call, got, detail, wanted);
}

DAT_EVENT check_event(DAT_EVD_HANDLE evd, unsigned number, const char *file, int line)
{
    DAT_EVENT event;
    DAT_COUNT more;

    check_status(dat_evd_wait(evd, PATIENCE, 1, &event, &more), DAT_SUCCESS, "waiting", file, line);
    if (event.event_number != number || event.evd_handle != evd)
        fail_at(file, line, "event %#x came, not %#x", event.event_number, number);
    return event;
}

DAT_DTO_COMPLETION_EVENT_DATA check_done(DAT_EVD_HANDLE evd, uint64_t cookie,
                                         DAT_DTO_COMPLETION_STATUS status, const char *file,
                                         int line)
{
    DAT_EVENT event = check_event(evd, DAT_DTO_COMPLETION_EVENT, file, line);
    DAT_DTO_COMPLETION_EVENT_DATA done = event.event_data.dto_completion_event_data;

    if (done.user_cookie.as_64 != cookie || done.status != status)
        fail_at(file, line, "operation %llu ended with %d, not %llu with %d",
                done.user_cookie.as_index, done.status, (unsigned long long)cookie, status);
    return done;
}

DAT_EVD_HANDLE side_dispatcher(const struct side *side, DAT_COUNT qlen, DAT_EVD_FLAGS flags)
{
    DAT_EVD_HANDLE evd;

    assert_ok(dat_evd_create(side->ia, qlen, NULL, flags, &evd));
    return evd;
}

DAT_EP_ATTR roomy_attr(void)
{
    return (DAT_EP_ATTR){
        .max_recv_dtos = QLEN, .max_request_dtos = QLEN, .max_recv_iov = 8, .max_request_iov = 8
    };
}

DAT_EP_HANDLE side_endpoint(const struct side *side, const DAT_EP_ATTR *attr)
{
    DAT_EP_ATTR roomy = roomy_attr();
    DAT_EP_HANDLE ep;

    assert_ok(dat_ep_create(side->ia, side->pz, side->received, side->sent, side->connections,
                            attr ? attr : &roomy, &ep));
    return ep;
}

struct region side_region(const struct side *side, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges)
{
    struct region region = { .bytes = side->memory.bytes };

    assert_ok(dat_lmr_create(
        side->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ region.bytes }, MEMORY_SIZE, pz,
        privileges, DAT_VA_TYPE_VA, &region.lmr, &region.local, &region.remote, NULL, NULL));
    return region;
}

void side_open(struct side *side)
{
    *side = (struct side){ .memory.bytes = zeroes_new(MEMORY_SIZE) };
    setenv("WEFT_DAT_INTERFACE", "lo", 0);
    assert_ok(dat_ia_open((char[]){ "weft" }, 8, &side->async, &side->ia));
    assert_ok(dat_pz_create(side->ia, &side->pz));
    side->requests = side_dispatcher(side, QLEN, DAT_EVD_CR_FLAG);
    side->connections = side_dispatcher(side, QLEN, DAT_EVD_CONNECTION_FLAG);
    side->sent = side_dispatcher(side, QLEN, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
    side->received = side_dispatcher(side, QLEN, DAT_EVD_DTO_FLAG);
    side->ep = side_endpoint(side, NULL);
    side->memory = side_region(side, side->pz, ALL_PRIVILEGES);
}

void side_close(struct side *side)
{
    assert_ok(dat_ia_close(side->ia, DAT_CLOSE_ABRUPT_FLAG));
    free(side->memory.bytes);
}

void side_listen(struct side *side)
{
    assert_ok(dat_psp_create_any(side->ia, &side->qualifier, side->requests, DAT_PSP_CONSUMER_FLAG,
                                 &side->psp));
}

DAT_IA_ADDRESS_PTR loopback(void)
{
    static _Thread_local struct sockaddr_in address;

    address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    return (DAT_IA_ADDRESS_PTR)&address;
}

DAT_RETURN dial(DAT_EP_HANDLE ep, DAT_CONN_QUAL qualifier, DAT_COUNT size, void *data)
{
    return dat_ep_connect(ep, loopback(), qualifier, PATIENCE, size, data, DAT_QOS_BEST_EFFORT,
                          DAT_CONNECT_DEFAULT_FLAG);
}

DAT_CR_HANDLE next_request(const struct side *side)
{
    DAT_EVENT event = expect_event(side->requests, DAT_CONNECTION_REQUEST_EVENT);

    return event.event_data.cr_arrival_event_data.cr_handle;
}

void side_accept(const struct side *side)
{
    assert_ok(dat_cr_accept(next_request(side), side->ep, 0, NULL));
    expect_event(side->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void pair_open(struct side *client, struct side *server)
{
    side_open(client);
    side_open(server);
    side_listen(server);
}

void pair_connect(const struct side *client, const struct side *server)
{
    assert_ok(dial(client->ep, server->qualifier, 0, NULL));
    side_accept(server);
    expect_event(client->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void pair_start(struct side *client, struct side *server)
{
    pair_open(client, server);
    pair_connect(client, server);
}

void pair_close(struct side *client, struct side *server)
{
    side_close(client);
    side_close(server);
}

DAT_EP_STATE state_of(DAT_EP_HANDLE ep)
{
    DAT_EP_STATE state;

    assert_ok(dat_ep_get_status(ep, &state, NULL, NULL));
    return state;
}

DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT *event)
{
    DAT_IB_EXTENSION_EVENT_DATA extension;

    memcpy(&extension, event->event_extension_data, sizeof(extension));
    return extension;
}

DAT_LMR_TRIPLET local_at(const struct region *region, size_t offset, size_t length)
{
    return (DAT_LMR_TRIPLET){ (uintptr_t)region->bytes + offset, (DAT_SEG_LENGTH)length,
                              region->local };
}

DAT_RMR_TRIPLET remote_at(const struct region *region, size_t offset, size_t length)
{
    return (DAT_RMR_TRIPLET){ (uintptr_t)region->bytes + offset, (DAT_SEG_LENGTH)length,
                              region->remote };
}

DAT_RETURN post_send(const struct side *side, size_t offset, size_t length, uint64_t cookie,
                     DAT_COMPLETION_FLAGS flags)
{
    DAT_LMR_TRIPLET segment = local_at(&side->memory, offset, length);

    return dat_ep_post_send(side->ep, 1, &segment, COOKIE(cookie), flags);
}

DAT_RETURN post_recv(const struct side *side, size_t offset, size_t length, uint64_t cookie)
{
    DAT_LMR_TRIPLET segment = local_at(&side->memory, offset, length);

    return dat_ep_post_recv(side->ep, 1, &segment, COOKIE(cookie), 0);
}

DAT_RETURN post_write(const struct side *side, size_t offset, DAT_RMR_TRIPLET to, uint64_t cookie,
                      DAT_COMPLETION_FLAGS flags)
{
    DAT_LMR_TRIPLET segment = local_at(&side->memory, offset, to.segment_length);

    return dat_ep_post_rdma_write(side->ep, 1, &segment, COOKIE(cookie), &to, flags);
}

DAT_RETURN post_read(const struct side *side, size_t offset, DAT_RMR_TRIPLET from, uint64_t cookie)
{
    DAT_LMR_TRIPLET segment = local_at(&side->memory, offset, from.segment_length);

    return dat_ep_post_rdma_read(side->ep, 1, &segment, COOKIE(cookie), &from, 0);
}

DAT_RETURN post_software_event(DAT_EVD_HANDLE evd, void *pointer)
{
    DAT_EVENT event = { DAT_SOFTWARE_EVENT, .event_data.software_event_data.pointer = pointer };

    return dat_evd_post_se(evd, &event);
}

void side_sync(const struct side *side)
{
    assert_ok(dat_lmr_sync_rdma_write(side->ia, NULL, 0));
}
