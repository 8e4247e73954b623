#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Times the Python package beside asyncio's streams, pyzmq and multiprocessing's pipes.

    messages.py TRANSPORT TEST BYTES SECONDS

It prints the lines of turns.h, with every side but Weft's named "peer". TEST is round-trip-lat,
array-bw or array-into-bw. Each side has new processes: a client, and a server that answers it.
"""

from __future__ import annotations

import asyncio
import functools
import multiprocessing
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection as Pipe
from typing import Any

import numpy
import zmq

import weft

ROUNDS = 2


@dataclass
class End:
    """One end of a channel. `recv` gets the length to expect."""

    send: Callable[[Any], Awaitable[object]]
    recv: Callable[[int], Awaitable[Any]]


# Opens the server's end or the client's. The pipe joins the two, and carries the address.
Side = Callable[[str, bool, Pipe], AbstractAsyncContextManager[End]]


async def connect_weft(transport: str, is_server: bool, pipe: Pipe) -> weft.Connection:
    context = weft.Context(transports=transport)
    if is_server:
        async with weft.listen("127.0.0.1:0", context=context) as listener:
            pipe.send(listener.address)
            return await listener.accept()
    return await weft.connect(pipe.recv(), context=context)


@asynccontextmanager
async def over_weft(transport: str, is_server: bool, pipe: Pipe) -> AsyncIterator[End]:
    async with await connect_weft(transport, is_server, pipe) as connection:
        yield End(connection.send, lambda length: connection.recv())


@asynccontextmanager
async def over_weft_into(transport: str, is_server: bool, pipe: Pipe) -> AsyncIterator[End]:
    array = functools.cache(lambda length: numpy.empty(length, numpy.uint8))

    async def recv(length: int) -> Any:
        await connection.recv_into(array(length))
        return array(length)

    async with await connect_weft(transport, is_server, pipe) as connection:
        yield End(connection.send, recv)


@asynccontextmanager
async def over_streams(transport: str, is_server: bool, pipe: Pipe) -> AsyncIterator[End]:
    if is_server:
        accepted: asyncio.Queue[Any] = asyncio.Queue()
        path = f"\0weft-bench-{os.getpid()}"
        server = await asyncio.start_unix_server(lambda *both: accepted.put(both), path)
        pipe.send(path)
        reader, writer = await accepted.get()
        server.close()
    else:
        reader, writer = await asyncio.open_unix_connection(pipe.recv())

    async def send(data: Any) -> None:
        writer.write(data)
        await writer.drain()

    yield End(send, reader.readexactly)
    writer.close()


@asynccontextmanager
async def over_zmq(transport: str, is_server: bool, pipe: Pipe) -> AsyncIterator[End]:
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        if is_server:
            local = f"ipc://@weft-bench-{os.getpid()}"
            socket.bind("tcp://127.0.0.1:*" if transport == "tcp" else local)
            pipe.send(socket.getsockopt_string(zmq.LAST_ENDPOINT))
        else:
            socket.connect(pipe.recv())

        async def send(data: Any) -> None:
            socket.send(data, copy=False)

        async def recv(length: int) -> Any:
            return socket.recv(copy=False).buffer

        yield End(send, recv)


@asynccontextmanager
async def over_pipe(transport: str, is_server: bool, pipe: Pipe) -> AsyncIterator[End]:
    async def send(data: Any) -> None:
        pipe.send_bytes(data)

    async def recv(length: int) -> bytes:
        return pipe.recv_bytes()

    yield End(send, recv)


def sides_of(transport: str, test: str) -> list[Side]:
    """Weft's side comes first."""
    if test == "round-trip-lat":
        return [over_weft, over_streams]
    ours = over_weft_into if test == "array-into-bw" else over_weft
    return [ours, over_zmq] if transport == "tcp" else [ours, over_streams, over_zmq, over_pipe]


@dataclass
class Exchange:
    """A request's first byte is 1, or 0 for the last. The reply has the same first byte."""

    transport: str
    request_bytes: int
    reply_bytes: int
    seconds: float

    async def answer(self, side: Side, pipe: Pipe) -> None:
        async with side(self.transport, True, pipe) as end:
            while True:
                request = await end.recv(self.request_bytes)
                await end.send(bytes(request[: self.reply_bytes]))
                if not request[0]:
                    return

    async def ask(self, side: Side, pipe: Pipe) -> float:
        """Returns the seconds of one request and its reply."""
        request = numpy.ones(self.request_bytes, numpy.uint8).data
        async with side(self.transport, False, pipe) as end:

            async def repeat(seconds: float) -> float:
                count, start = 0, time.perf_counter()
                while not count or time.perf_counter() - start < seconds:
                    await end.send(request)
                    if (await end.recv(self.reply_bytes))[0] != request[0]:
                        raise AssertionError("wrong reply")
                    count += 1
                return (time.perf_counter() - start) / count

            await repeat(self.seconds / 4)
            result = await repeat(self.seconds)
            request[0] = 0
            await repeat(0)
            return result

    def time(self, side: Side) -> float:
        fork = multiprocessing.get_context("fork")
        server_end, client_end = fork.Pipe()
        results, result_end = fork.Pipe(duplex=False)
        roles = [
            lambda: asyncio.run(self.answer(side, server_end)),
            lambda: result_end.send(asyncio.run(self.ask(side, client_end))),
        ]
        processes = [fork.Process(target=role, daemon=True) for role in roles]
        for process in processes:
            process.start()
        if not results.poll(50):
            sys.exit(f"{side.__name__} gave no result")
        for process in processes:
            process.join()
        return float(results.recv())


def main() -> None:
    transport, test, size, seconds = sys.argv[1:]
    is_array = test.startswith("array")
    exchange = Exchange(transport, int(size), 1 if is_array else int(size), float(seconds))
    for number in range(1, ROUNDS + 1):
        for index, side in enumerate(sides_of(transport, test)):
            taken = exchange.time(side)
            figure = int(size) / taken / 1e9 if is_array else taken * 1e6
            print(size, number, "peer" if index else "weft", figure, flush=True)
            print(f"{transport} {test} {side.__name__}: {figure:.3g}", file=sys.stderr)


if __name__ == "__main__":
    main()
