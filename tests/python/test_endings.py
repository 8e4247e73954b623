# SPDX-License-Identifier: BSD-3-Clause
"""Connecting, closing, dead peers, and what ends a wait."""

import asyncio
import gc
import os
import pickle
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import weft
import weft.sync

ANY_PORT = "127.0.0.1:0"
LONG = 32 << 20


def echo(conn):
    for message in conn:
        conn.send(message)


async def test_a_refusal_is_the_built_in_exception_with_wefts_reason():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionRefusedError, match=address) as caught:
            await weft.connect(address)
        with pytest.raises(ConnectionRefusedError):
            weft.sync.connect(address)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status, str(copy)) == ("WEFT_E_REFUSED", str(caught.value))


async def test_a_listener_that_never_accepts_times_out(far):
    async with weft.listen(ANY_PORT, context=far) as listener:
        with pytest.raises(TimeoutError):
            await weft.connect(listener.address, timeout=0.05)
        with pytest.raises(OSError, match="in use"):
            await weft.listen(listener.address)


def test_bad_settings_are_explained(tmp_path):
    for words, call in [
        ("host:port", lambda: weft.sync.connect("nowhere")),
        ("seconds", lambda: weft.sync.connect("127.0.0.1:1", timeout=-1)),
        ("pigeon", lambda: weft.Context(transports="pigeon")),
        ("missing", lambda: weft.Context(key_file=tmp_path / "missing")),
        ("key file", lambda: weft.Context(key_file="")),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_only_the_same_key_is_admitted(tmp_path):
    weft.keygen(tmp_path / "key")
    with (
        weft.Context(key_file=tmp_path / "key") as first,
        weft.Context(key_file=tmp_path / "key") as second,
        weft.sync.serve(echo, ANY_PORT, context=first) as server,
    ):
        conn = weft.sync.connect(server.address, context=second)
        conn.send(b"secret")
        assert conn.recv() == b"secret" and conn.transport in ("shm", "tls")
        with pytest.raises(PermissionError):
            weft.sync.connect(server.address)


async def test_messages_outlive_their_sender_for_a_slow_receiver(open_pair):
    near, far = await open_pair()
    count = 300  # more than are received ahead
    for _ in range(count):
        await near.send(bytes(1000))
    near.close()
    other, other_peer = await open_pair()
    until = time.monotonic() + 1.5  # past the engine's default close timeout
    while time.monotonic() < until:
        await other.send(b"busy")
        await other_peer.recv()
        await asyncio.sleep(0.01)
    for _ in range(count):
        assert await far.recv() == bytes(1000)


def test_a_closed_connection_says_who_closed_it(pair):
    near, far = pair
    near.send(b"last")
    near.close()
    near.close()
    for call in (near.recv, near.peek, near.send):
        with pytest.raises(weft.ClosedError, match="this side has closed"):
            call()
    assert near.closed and not far.closed and far.recv() == b"last"
    for call in (far.recv, far.send):
        with pytest.raises(EOFError, match="peer has closed"):
            call()
    assert far.closed


def test_a_dropped_connection_is_closed(far):
    ended = threading.Event()
    with weft.sync.serve(lambda conn: (list(conn), ended.set()), ANY_PORT, context=far) as server:
        weft.sync.connect(server.address)
        assert ended.wait(60)


@pytest.mark.parametrize("call", ["recv", "send", "long recv"])
def test_a_dead_peer_ends_a_wait(peer, call):
    child, conn = peer(f"conn.send(bytes({LONG}))" if call == "long recv" else "input()")
    if call == "long recv":
        conn.peek()
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(conn.send, bytes(LONG)) if call == "send" else pool.submit(conn.recv)
        child.kill()
        with pytest.raises(ConnectionResetError):
            waiting.result()


async def test_a_dead_peer_ends_the_waits_of_tasks(spawn):
    async with weft.listen(ANY_PORT) as listener:
        child = spawn(
            "conn = weft.sync.connect(sys.argv[1]); conn.peek(); os._exit(0)", listener.address
        )
        conn = await listener.accept()
    waits = [conn.recv(), conn.send(bytes(LONG)), conn.send(b"behind")]
    for result in await asyncio.gather(*waits, return_exceptions=True):
        assert isinstance(result, weft.BrokenError) and result.status == "WEFT_E_PEER_DIED"
    assert child.wait() == 0


def test_closing_ends_the_waits_of_other_threads(pair):
    near, far = pair
    with ThreadPoolExecutor() as pool:
        waits = [
            pool.submit(near.recv),
            pool.submit(near.recv),
            pool.submit(near.send, bytes(LONG)),
        ]
        far.peek()
        near.close()
        assert all(isinstance(wait.exception(), weft.ClosedError) for wait in waits)


async def test_closing_a_context_on_another_thread_ends_the_waits_of_tasks(open_pair, far):
    near, conn = await open_pair()
    listener = await weft.listen(ANY_PORT, context=far)
    waits = [conn.recv(), conn.send(bytes(LONG)), listener.accept()]
    results = asyncio.gather(*waits, return_exceptions=True)
    await near.peek()
    await asyncio.to_thread(far.close)
    assert [type(result) for result in await results] == [weft.ClosedError] * 3


async def test_a_server_reports_its_handlers_errors_and_cancels_them_at_the_end(far):
    reports, cancelled = [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))

    async def handler(conn):
        try:
            await conn.send(bytes([100 // (await conn.recv())[0]]))
            await conn.recv()
        except asyncio.CancelledError:
            cancelled.append(conn)
            raise

    async with weft.serve(handler, ANY_PORT, context=far) as server:
        async with weft.connect(server.address) as failing:
            await failing.send(b"\0")
            assert [message async for message in failing] == []
        staying = await weft.connect(server.address)
        await staying.send(b"\4")
        assert await staying.recv() == bytes([25])
    assert [type(report["exception"]) for report in reports] == [ZeroDivisionError]
    assert len(cancelled) == 1
    with pytest.raises(weft.ClosedError):
        await staying.recv()


def test_a_handler_that_only_sends_ends_quietly(far, monkeypatch):
    reports, ended = [], threading.Event()
    monkeypatch.setattr(threading, "excepthook", reports.append)

    def flood(conn):
        try:
            while True:
                conn.send(b"more")
        finally:
            ended.set()

    with weft.sync.serve(flood, ANY_PORT, context=far) as server:
        weft.sync.connect(server.address).close()
        assert ended.wait(60)
    assert not reports


def test_a_connection_refuses_another_loop(open_pair):
    near, far = asyncio.run(open_pair())
    for call in (near.recv, near.send):
        with pytest.raises(RuntimeError, match="another event loop"):
            asyncio.run(call())


def test_finished_loops_leave_no_descriptors(far):
    async def visit(address):
        async with weft.connect(address) as conn:
            await conn.send(b"")
            await conn.recv()

    def descriptors_after(visits):
        for _ in range(visits):
            asyncio.run(visit(server.address))
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    with weft.sync.serve(echo, ANY_PORT, context=far) as server:
        before = descriptors_after(1)
        assert descriptors_after(100) - before < 20
