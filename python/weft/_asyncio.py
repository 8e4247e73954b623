# SPDX-License-Identifier: BSD-3-Clause
"""Connections and listeners for asyncio."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from . import _binding
from ._connection import BaseConnection, BaseListener, Blocks, old_value
from ._context import Context, chosen
from ._driver import Driver, shared_driver
from ._errors import ClosedError
from ._memory import Remote
from ._opening import Opening


class Connection(BaseConnection):
    """Carries whole messages in order, and accesses the peer's regions.

    A buffer is any object with the buffer protocol, contiguous in C order. Any number of tasks may
    use a connection at once. `async for` gives its messages until the peer closes.

    Cancelling a call ends only the wait: a send or an access still goes on, with its buffers. A
    cancelled receive leaves its message for the next one.
    """

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.context, driver.queue, driver.queue)
        self._driver = driver

    async def send(self, *buffers: object) -> None:
        """Sends the buffers as one message. It waits while the peer is too far behind."""
        await self._perform(self._native.send, buffers)

    async def recv(self) -> bytes:
        """Returns the next message."""
        while (message := self._native.take()) is None:
            await self._change()
        return message

    async def recv_into(self, buffer: object) -> int:
        """Puts the next message in `buffer`, and returns its length.

        If this is cancelled, leave the buffer as it is until another receive has returned.
        """
        while (length := self._native.take_into(buffer)) is None:
            await self._change()
        return length

    async def peek(self) -> int:
        """Returns the length of the next message, without receiving it."""
        while (length := self._native.peek()) is None:
            await self._change()
        return length

    async def read(self, remote: Remote, buffer: object) -> None:
        """Fills `buffer` from the peer's memory."""
        await self.read_many([(remote, buffer)])

    async def write(self, remote: Remote, buffer: object) -> None:
        """Copies `buffer` to the peer's memory."""
        await self.write_many([(remote, buffer)])

    async def read_many(self, blocks: Blocks) -> None:
        """Reads each `(remote, buffer)` pair, as one batch."""
        await self._perform(self._post_blocks, _binding.READ, blocks)

    async def write_many(self, blocks: Blocks) -> None:
        """Writes each `(remote, buffer)` pair, as one batch."""
        await self._perform(self._post_blocks, _binding.WRITE, blocks)

    async def fetch_add(self, remote: Remote, amount: int) -> int:
        """Adds to an aligned, unsigned 64-bit word of the peer, and returns its old value."""
        result = bytearray(8)
        await self._perform(self._post_atomic, _binding.FETCH_ADD, remote, result, amount)
        return old_value(result)

    async def compare_swap(self, remote: Remote, expected: int, new: int) -> int:
        """Stores `new` in such a word if it holds `expected`, and returns its old value."""
        result = bytearray(8)
        await self._perform(self._post_atomic, _binding.COMPARE_SWAP, remote, result, new, expected)
        return old_value(result)

    async def flush(self, remote: Remote) -> None:
        """Waits until `remote`, and this connection's writes, are on the peer's storage."""
        await self._perform(self._post_flush, remote)

    def __aiter__(self) -> Connection:
        return self

    async def __anext__(self) -> bytes:
        try:
            return await self.recv()
        except ClosedError:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Connection:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def _change(self) -> None:
        """Waits for a message or a change of state."""
        waiter = self._driver.new_waiter()
        waiters = self._native.waiters
        waiters.append(waiter)
        try:
            if not self._native.has_ended:  # another thread may have just closed the connection
                await waiter
        finally:
            waiters.remove(waiter)

    def _perform(self, post: Callable[..., _binding.Operation], *what: object) -> Awaitable[None]:
        self._driver.check_loop()
        return self._finish(post(*what))

    async def _finish(self, operation: _binding.Operation) -> None:
        self._driver.poll()  # most operations end here, with no turn of the loop
        if operation.pending:
            operation.waiter = waiter = self._driver.loop.create_future()
            if operation.pending:  # another thread may have just closed the connection
                await waiter
        self._native.finish(operation)


class Listener(BaseListener):
    """A port at which peers connect."""

    def __init__(self, context: Context, address: str, shared: bool) -> None:
        self._driver = Driver(context)
        try:
            super().__init__(context, self._driver.queue, address, shared)
        except BaseException:
            self._driver.detach()
            raise

    async def accept(self) -> Connection:
        """Returns the next connection."""
        while not self._has_request():
            waiter = self._driver.new_waiter()
            self._driver.watchers.append(waiter)
            try:
                await waiter
            finally:
                self._driver.watchers.remove(waiter)
        connection = Connection(shared_driver(self._context))
        connection._accept(self._queue.requests.pop(0))
        return connection

    def close(self) -> None:
        super().close()
        self._driver.detach()

    async def __aenter__(self) -> Listener:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def connect(
    address: str,
    *,
    timeout: float | None = 10,
    retry: float | None = 0,
    context: Context | None = None,
) -> Opening[Connection]:
    """Connects to "host:port". Await it, or use it in `async with`.

    While nothing listens there, it keeps trying for `retry` seconds, within `timeout`.
    """

    async def open_connection() -> Connection:
        connection = Connection(shared_driver(chosen(context)))
        try:
            connection._dial(address, timeout, retry)
            while not connection._native.established():
                await connection._change()
            connection._describe()
        except BaseException:
            connection.close()
            raise
        return connection

    return Opening(open_connection())


def listen(
    address: str, *, shared: bool = False, context: Context | None = None
) -> Opening[Listener]:
    """Listens at "host:port". Await it, or use it in `async with`.

    ":port" means every interface, and port 0 picks a free one. Listeners that all say `shared` may
    have the same port, in any processes of one user.
    """

    async def open_listener() -> Listener:
        return Listener(chosen(context), address, shared)

    return Opening(open_listener())
