# SPDX-License-Identifier: BSD-3-Clause
"""Messages of every size and kind of buffer, with tasks and with threads."""

import array
import asyncio
import os
import random
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import weft
import weft.sync

SIZES = [0, 1, 100, 65535, 65536, 65537, 1 << 20, 20_000_001]
LONG = 32 << 20  # more than any transport buffers


@pytest.mark.parametrize("size", SIZES)
async def test_a_message_arrives_whole(open_pair, size):
    near, far = await open_pair()
    data = random.randbytes(size)
    _, message = await asyncio.gather(near.send(data), far.recv())
    assert type(message) is bytes and message == data

    buffer = bytearray(b"x" * (size + 1))
    _, length = await asyncio.gather(far.send(data), near.recv_into(buffer))
    assert length == size and buffer == data + b"x"


def test_short_and_long_messages_keep_their_order(pair):
    near, far = pair
    messages = [random.randbytes(random.choice(SIZES[:-1])) for _ in range(300)]

    def send_all():
        with near:
            for message in messages:
                near.send(message)

    with ThreadPoolExecutor() as pool:
        sent = pool.submit(send_all)
        assert list(far) == messages
        sent.result()


def test_buffers_of_any_type_are_gathered(pair):
    near, far = pair
    parts = [b"a", bytearray(b"b"), array.array("d", [1.5]), numpy.eye(3), memoryview(b"xyz")[1:]]
    near.send(*parts)
    assert far.recv() == b"".join(bytes(part) for part in parts)
    near.send(numpy.array([1], "datetime64[s]"), numpy.zeros(1, [("Odd", "u1")]))
    assert len(far.recv()) == 9
    near.send()
    assert far.recv() == b""


async def test_a_long_message_lands_in_place(open_pair):
    near, far = await open_pair()
    source, target = numpy.arange(LONG // 8), numpy.zeros(LONG // 8, int)
    tracemalloc.start()
    await asyncio.gather(near.send(source), far.recv_into(target))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < LONG / 100 and numpy.array_equal(source, target)


@pytest.mark.parametrize("size", [10, LONG])
async def test_a_buffer_that_is_too_small_loses_nothing(open_pair, size):
    near, far = await open_pair()
    data = random.randbytes(size)
    sending = asyncio.create_task(near.send(data))
    with pytest.raises(ValueError, match=f"has {size} bytes and the buffer only 9"):
        await far.recv_into(bytearray(9))
    assert await far.peek() == size
    assert await far.recv() == data
    await sending


@pytest.mark.parametrize("size", [100, 1 << 20])
@pytest.mark.parametrize("into", [False, True])
async def test_a_cancelled_receive_loses_no_message(open_pair, size, into):
    near, far = await open_pair()
    for turns in range(40):
        data = random.randbytes(size)
        receiving = asyncio.create_task(far.recv_into(bytearray(size)) if into else far.recv())
        sending = asyncio.create_task(near.send(data))
        if turns % 2:
            await far.peek()
        for _ in range(turns // 2 % 5):
            await asyncio.sleep(0)
        if receiving.cancel():
            assert await far.recv() == data
        else:
            assert receiving.result() == (size if into else data)
        await sending


def test_a_receive_that_timed_out_in_mid_message_loses_nothing(peer):
    child, conn = peer(f"""
        threading.Thread(target=conn.send, args=[b"ab" * {LONG}]).start()
        input()
    """)
    assert conn.peek() == 2 * LONG
    child.send_signal(signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    with pytest.raises(TimeoutError):
        conn.recv_into(bytearray(2 * LONG), timeout=0.01)
    child.send_signal(signal.SIGCONT)
    assert conn.recv() == b"ab" * LONG


async def test_a_cancelled_send_keeps_its_buffer_and_goes_on(open_pair):
    near, far = await open_pair()
    buffer = bytearray(b"q" * LONG)
    sending = asyncio.create_task(near.send(buffer))
    await far.peek()
    assert sending.cancel()
    with pytest.raises(BufferError):
        buffer.clear()
    del buffer, sending
    assert await far.recv() == b"q" * LONG


def test_a_sender_waits_for_a_receiver_that_takes_nothing(pair):
    near, far = pair
    with pytest.raises(TimeoutError):
        for count in range(1, 100_000):  # noqa: B007
            near.send(bytes(1000), timeout=0.2)
    assert count < 20_000
    for _ in range(count):
        assert len(far.recv()) == 1000


async def test_many_tasks_share_a_connection(open_pair):
    near, far = await open_pair()
    messages = [bytes([n]) * random.choice([5, 100_000]) for n in range(200)]
    results = await asyncio.gather(*(far.recv() for _ in messages), *map(near.send, messages))
    assert sorted(results[:200]) == messages


def test_many_threads_share_a_connection(pair):
    near, far = pair
    messages = [bytes([n]) * random.choice([5, 100_000]) for n in range(200)]
    with ThreadPoolExecutor(4) as senders, ThreadPoolExecutor(4) as receivers:
        sent = senders.map(near.send, messages)
        assert sorted(receivers.map(lambda _: far.recv(), messages)) == messages
        list(sent)


@pytest.mark.parametrize(
    "buffer, error, words",
    [
        (b"fixed", ValueError, "read-only"),
        (numpy.zeros(8)[::2], ValueError, "not contiguous"),
        (numpy.zeros((2, 3)).T, ValueError, "not contiguous"),
        (numpy.empty(1, object), ValueError, "Python objects"),
        ("text", TypeError, "bytes-like"),
        (None, TypeError, "bytes-like"),
    ],
)
def test_a_bad_buffer_is_refused_and_the_connection_goes_on(pair, buffer, error, words):
    near, far = pair
    with pytest.raises(error, match=words):
        far.recv_into(buffer)
    if words != "read-only":
        with pytest.raises(error, match=words):
            near.send(b"head", buffer)
    near.send(b"next")
    assert far.recv() == b"next"


def test_too_many_buffers_are_refused(pair):
    with pytest.raises(weft.InvalidError, match="256"):
        pair[0].send(*[b"x"] * 257)
