# SPDX-License-Identifier: BSD-3-Clause
"""Signals, the GIL, fork, multiprocessing and exit."""

import multiprocessing
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import weft
import weft.sync


def wait_until_asleep(pid):
    while Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "S":
        time.sleep(0.001)


@pytest.mark.parametrize(
    "wait",
    [
        "conn.recv()",
        "conn.send(bytes(1 << 25))",
        "listener.accept()",
        "weft.sync.connect(listener.address, timeout=None)",
        "weft.sync.serve(print, '127.0.0.1:0').serve_forever()",
        "asyncio.run(weft.connect(listener.address, timeout=None))",
    ],
)
def test_ctrl_c_ends_a_wait(peer, wait):
    child, conn = peer(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        listener = weft.sync.listen("127.0.0.1:0")
        try:
            print("waiting")
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert child.stdout.readline() == "waiting\n"
    wait_until_asleep(child.pid)
    child.send_signal(signal.SIGINT)
    output, errors = child.communicate()
    assert (output, child.returncode) == ("interrupted\n", 0), errors


def test_a_long_copy_releases_the_gil(pair, far):
    """The other thread can get the GIL only if this one gives it up."""
    source, turns, start = weft.allocate(64 << 20, context=far), [], threading.Event()
    thread = threading.Thread(target=lambda: (start.wait(), turns.append(1)))
    buffer, interval = bytearray(64 << 20), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        start.set()
        for _ in range(500):
            if not turns:
                pair[0].read(source.remote, buffer)
        assert turns
    finally:
        sys.setswitchinterval(interval)
    thread.join()


def test_a_child_of_fork_starts_afresh_and_leaves_the_parent_alone(peer):
    child, conn = peer("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # about fork() beside threads
        region = weft.allocate(8)
        conn.peek()
        if os.fork() == 0:
            for call in (conn.recv, conn.send, lambda: region.remote):
                try:
                    call()
                except weft.InvalidError as error:
                    print("fork()" in str(error))
            print(bytes(region) == bytes(weft.allocate(8)))
            sys.exit()
        print(os.wait()[1])
        conn.send(conn.recv())
    """)
    conn.send(b"still here")
    assert conn.recv() == b"still here"
    assert child.communicate() == ("True\nTrue\nTrue\nTrue\n0\n", "")


def send_and_return(address):
    global kept
    kept = weft.sync.connect(address)

    def send_late():
        threading.main_thread().join()
        for number in range(50):
            kept.send(bytes([number]) * 1000)

    threading.Thread(target=send_late).start()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_child_of_multiprocessing_closes_in_order(method):
    with weft.sync.listen("127.0.0.1:0") as listener:
        starter = multiprocessing.get_context(method)
        process = starter.Process(target=send_and_return, args=[listener.address])
        process.start()
        conn = listener.accept()
    process.join()
    assert list(conn) == [bytes([number]) * 1000 for number in range(50)]
    assert process.exitcode == 0


def test_exit_is_quiet_with_everything_in_use(peer):
    child, conn = peer("""
        server = weft.sync.serve(lambda conn: threading.Event().wait(), "127.0.0.1:0")
        client = weft.sync.connect(server.address)
        for call in (client.recv, lambda: client.send(bytes(1 << 25)), conn.recv):
            threading.Thread(target=call, daemon=True).start()
        view = memoryview(weft.allocate(4096))
        loop = asyncio.new_event_loop()
        other = loop.run_until_complete(weft.connect(server.address))
        conn.send(b"goodbye")
    """)
    assert child.communicate() == ("", "") and child.returncode == 0
    assert list(conn) == [b"goodbye"]


def test_a_child_neither_hangs_on_nor_deafens_what_it_inherits(peer):
    child, _conn = peer("""
        async def main():
            threading.Thread(target=conn.recv, daemon=True).start()
            while True:
                try:
                    conn.recv(timeout=0)
                except TimeoutError as error:
                    if error.status == "WEFT_E_BUSY":
                        break
            server = await weft.serve(lambda client: client.send(b"served"), "127.0.0.1:0")
            if os.fork() == 0:
                server.close()
                try:
                    conn.recv()
                except weft.InvalidError:
                    os._exit(7)
            print(os.wait()[1] >> 8, await (await weft.connect(server.address)).recv())

        asyncio.run(main())
    """)
    assert child.communicate()[0] == "7 b'served'\n"
