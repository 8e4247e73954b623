# SPDX-License-Identifier: BSD-3-Clause
"""Regions, and access to them."""

import asyncio
import gc
import mmap
import pickle
import random
import tempfile

import numpy
import pytest

import weft


@pytest.fixture(params=["allocated", "registered"])
def region(request, far):
    if request.param == "allocated":
        return weft.allocate(1 << 20, writable=True, context=far)
    return weft.register(numpy.zeros(1 << 17), writable=True, context=far)


def test_blocking_calls_reach_a_region(pair, region):
    conn, remote, words = pair[0], region.remote, numpy.frombuffer(region, numpy.uint64)
    data, copy = random.randbytes(1 << 20), bytearray(1 << 20)
    conn.write(remote, data)
    conn.read(remote, copy)
    assert bytes(region) == copy == data

    words[1] = 5
    assert conn.fetch_add(remote.part(8), -2) == 5
    assert conn.compare_swap(remote.part(8), 4, 7) == 3
    assert conn.compare_swap(remote.part(8), 3, 2**64 - 1) == 3
    assert words[1] == 2**64 - 1


async def test_tasks_reach_a_region(open_pair, region):
    conn, _peer = await open_pair()
    word, copy = region.remote.part(16, 8), numpy.zeros(1, int)
    await conn.write(word, numpy.array([10]))
    olds = await asyncio.gather(*(conn.fetch_add(word, 1) for _ in range(2000)))
    assert sorted(olds) == list(range(10, 2010))
    assert await conn.compare_swap(word, 2010, 42) == 2010
    await conn.read(word, copy)
    assert copy[0] == 42


async def test_a_batch_moves_scattered_blocks(open_pair, region):
    conn, _peer = await open_pair()
    order = numpy.random.permutation(4096)
    rows, copy = numpy.random.rand(4096, 32), numpy.zeros((4096, 32))
    places = [region.remote.part(n * 256, 256) for n in order]
    await conn.write_many(zip(places, rows))
    assert numpy.array_equal(numpy.frombuffer(region).reshape(4096, 32)[order], rows)
    await conn.read_many(zip(places, copy))
    assert numpy.array_equal(copy, rows)
    await conn.read_many([])


def test_a_handle_travels_to_another_process(peer):
    _, conn = peer("""
        import pickle
        conn.write(pickle.loads(conn.recv()), b"pickled")
        conn.write(weft.Remote.from_bytes(conn.recv()), b"packed")
        conn.send()
    """)
    with weft.allocate(13, writable=True) as region:
        conn.send(pickle.dumps(region.remote))
        conn.send(bytes(region.remote.part(7)))
        conn.recv()
        assert bytes(region) == b"pickledpacked"


def test_a_refused_access_leaves_the_connection_open(pair, far):
    conn = pair[0]
    fixed = weft.register(b"12345678" * 2, context=far)
    remote = fixed.remote
    refusals = {
        "RIGHTS": lambda: conn.write(remote, b"x"),
        "RANGE": lambda: conn.read(remote._replace(length=99), bytearray(17)),
        "NO_REGION": lambda: conn.read_many([(remote._replace(key=1), bytearray(1))] * 3),
    }
    for status, access in refusals.items():
        with pytest.raises(weft.AccessError) as caught:
            access()
        assert caught.value.status == f"WEFT_E_{status}"
    with pytest.raises(weft.AccessError, match="has 3 bytes and the remote memory only 2"):
        conn.read(remote.part(0, 2), bytearray(3))
    with pytest.raises(weft.AccessError, match="align"):
        conn.fetch_add(remote.part(1), 1)
    copy = bytearray(4)
    conn.read(remote, copy)
    assert copy == b"1234"


def test_bad_arguments_are_explained(pair, region):
    conn, remote = pair[0], region.remote
    for error, words, call in [
        (ValueError, "read-only", lambda: conn.read(remote, b"fixed")),
        (ValueError, "read-only", lambda: weft.register(b"fixed", writable=True)),
        (ValueError, "not contiguous", lambda: weft.register(numpy.zeros(8)[::2])),
        (ValueError, "at least 1 byte", lambda: weft.allocate(-1)),
        (ValueError, "outside", lambda: remote.part(-1, 1)),
        (ValueError, "outside", lambda: remote.part(1, 1 << 20)),
        (ValueError, "has 20 bytes", lambda: weft.Remote.from_bytes(b"")),
        (TypeError, "use allocate", lambda: weft.register(4096)),
        (TypeError, "region.remote", lambda: conn.write(region, b"")),
        (OverflowError, "64 bits", lambda: conn.fetch_add(remote, 2**64)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_view_outlives_its_region_and_context():
    with weft.Context() as context, weft.allocate(1 << 24, context=context) as region:
        view = numpy.frombuffer(region)
        view[:] = 2
    del region, context
    gc.collect()
    view += 1
    assert view.sum() == 3 * len(view)


def test_a_region_holds_its_buffer_until_it_is_closed(pair, far):
    buffer = bytearray(b"kept")
    with weft.register(buffer, context=far) as region:
        remote = region.remote
        with pytest.raises(BufferError):
            buffer.clear()
    buffer.clear()
    with pytest.raises(weft.AccessError, match="no region"):
        pair[0].read(remote, bytearray(4))
    with pytest.raises(ValueError, match="closed"):
        memoryview(region)


async def test_a_flush_needs_storage(open_pair, far, region):
    conn, _peer = await open_pair()
    with pytest.raises(weft.AccessError):
        await conn.flush(region.remote)
    with pytest.raises(weft.AccessError, match="durable|storage"):
        weft.register(bytearray(8), durable=True)

    with tempfile.TemporaryFile(dir="/var/tmp") as file:
        file.truncate(8192)
        with (
            mmap.mmap(file.fileno(), 0) as mapping,
            weft.register(mapping, writable=True, durable=True, context=far) as log,
        ):
            await conn.write(log.remote, b"record")
            await conn.flush(log.remote)
        assert file.read(6) == b"record"
