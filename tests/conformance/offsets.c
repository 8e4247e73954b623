/* SPDX-License-Identifier: BSD-3-Clause */
/* The `address_offset` of a region. */
#include "fixture.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { LENGTH = 4 * KIB };

/* Registers `data` so that peers name its first byte `first`. */
static weft_region *register_at(void *data, uint64_t first, int memfd)
{
    weft_region *region;
    assert_ok(weft_region_register(
        me.context, data, LENGTH, ALLOW_ALL,
        OPTIONS(region, .address_offset = first - (uintptr_t)data, .memfd = memfd), &region));
    assert_int_equal(region_info(region).remote.address, first);
    assert_ptr_equal(region_info(region).data, data);
    return region;
}

static void write_word(weft_remote to, int status)
{
    assert_ok(weft_write(me.conn, scratch_pattern(8, 1), 8, to, 0, WEFT_MAY_FAIL));
    expect(WEFT_WRITE, status);
}

static void add_to_word(weft_remote word, int status)
{
    POST(me.conn, .type = WEFT_FETCH_ADD, .flags = WEFT_MAY_FAIL, .remote = word, .operand = 5,
         BUFFER(scratch(8), 8));
    expect(WEFT_FETCH_ADD, status);
}

/* Both sides call it. The area's first byte has an aligned name, and is aligned itself. */
static void use_area(struct area area)
{
    if (me.is_client) {
        write_word(at(area.remote, LENGTH - 8), WEFT_OK);
        write_word(at(area.remote, LENGTH - 7), WEFT_E_RANGE);
        write_word(at(area.remote, SIZE_MAX), WEFT_E_RANGE);
        add_to_word(at(area.remote, 8), WEFT_OK);
    }
    meet("used");
    if (!me.is_client) {
        assert_pattern(area.data + LENGTH - 8, 8, 1);
        assert_int_equal(peek_word(area.data + 8), 5);
    }
}

static void peers_use_the_shifted_addresses_alone(void)
{
    const uint64_t firsts[] = { 0, UINT64_C(1) << 63, -UINT64_C(16) };
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        uint8_t *data = scratch(LENGTH);
        struct area area = publish(me.is_client ? NULL : register_at(data, firsts[i], 0));
        use_area(area);
        if (me.is_client) {
            peer_receive(me.peer, &area.remote.address, sizeof area.remote.address);
            write_word(area.remote, WEFT_E_RANGE);
        } else {
            peer_send(me.peer, &(uint64_t){ (uintptr_t)data }, sizeof(uint64_t));
        }
    }
}

static void a_local_buffer_keeps_its_own_address(void)
{
    uint8_t *data = scratch_pattern(LENGTH, me.is_client);
    weft_region *region = register_at(data, 8, 0);
    uint32_t type = me.is_client ? WEFT_SEND : WEFT_RECV;
    assert_status(TRY_POST(me.conn, .type = type, BUFFER((void *)8, 8, region)), WEFT_E_RANGE);
    assert_status(TRY_POST(me.conn, .type = type, BUFFER(data + 1, LENGTH, region)), WEFT_E_RANGE);
    POST(me.conn, .type = type, BUFFER(data, LENGTH, region));
    expect((int)type, WEFT_OK);
    assert_pattern(data, LENGTH, 1);
}

static void a_share_has_the_same_offset(void)
{
    weft_context *other = NULL;
    weft_region *shared = NULL;
    if (!me.is_client) {
        weft_region *region;
        uint8_t *data = scratch(LENGTH);
        assert_ok(weft_open(NULL, &other, NULL));
        assert_ok(weft_region_register(other, data, LENGTH, ALLOW_ALL,
                                       OPTIONS(region, .address_offset = -(uintptr_t)data),
                                       &region));
        assert_ok(weft_region_share(region, me.context, &shared));
        assert_ok(weft_close(other));
    }
    struct area area = publish(shared);
    assert_int_equal(area.remote.address, 0);
    use_area(area);
}

/* Returns memory that a peer on this host may map. */
static void *map_sealed_memfd(int *fd)
{
    *fd = memfd_create("offsets", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    assert_return_code(ftruncate(*fd, LENGTH), errno);
    assert_return_code(fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK), errno);
    return map_shared(*fd, LENGTH);
}

static struct area publish_memfd_at(uint64_t first)
{
    if (me.is_client)
        return publish(NULL);
    int fd;
    void *data = map_sealed_memfd(&fd);
    weft_region *region = register_at(data, first, fd);
    close(fd);
    return publish(region);
}

static void direct_access_uses_the_offset(void)
{
    struct area area = publish_memfd_at(64);
    if (me.is_client)
        warm_up(me.conn, area.remote);
    use_area(area);
}

/* The word at 8 is aligned only as the peer names it, and that at 4 only in memory. */
static void an_odd_offset_allows_no_atomic(void)
{
    struct area area = publish_memfd_at(4);
    for (int i = 0; i < 100 && me.is_client; i++) { /* long enough for any direct access to begin */
        write_word(at(area.remote, 16), WEFT_OK);
        add_to_word(at(area.remote, 4), WEFT_E_ALIGNMENT);
    }
    if (me.is_client)
        assert_status(TRY_POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = area.remote),
                      WEFT_E_ALIGNMENT);
    meet("used");
    if (!me.is_client) {
        assert_filled(area.data, 16, 0);
        assert_pattern(area.data + 16, 8, 1);
    }
}

static void an_allocated_region_has_no_offset(void)
{
    weft_region *region;
    assert_error(weft_region_allocate(me.context, LENGTH, ALLOW_ALL,
                                      OPTIONS(region, .address_offset = 8), &region),
                 WEFT_E_INVALID, "only for weft_region_register()");
}

int main(void)
{
    const struct CMUnitTest anywhere[] = { SOLO_TEST(an_allocated_region_has_no_offset) };
    struct CMUnitTest over_links[] = {
        CONNECTED_TEST(peers_use_the_shifted_addresses_alone),
        CONNECTED_TEST(a_local_buffer_keeps_its_own_address),
        CONNECTED_TEST(a_share_has_the_same_offset),
        ALLOCATED_TEST(direct_access_uses_the_offset),
        CONNECTED_TEST(an_odd_offset_allows_no_atomic),
    };
    int failed = cmocka_run_group_tests(anywhere, NULL, NULL);
    return failed +
           run_link_tests(over_links, "a region with an offset is reached over links only");
}
