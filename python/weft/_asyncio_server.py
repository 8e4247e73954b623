# SPDX-License-Identifier: BSD-3-Clause
"""A server for asyncio: a task for each connection."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ._asyncio import Connection, Listener, listen
from ._context import Context
from ._errors import BrokenError, ClosedError
from ._opening import Opening

Handler = Callable[[Connection], Awaitable[object]]


class Server:
    """Accepts connections from the moment that it is opened."""

    def __init__(self, listener: Listener, handler: Handler) -> None:
        self.address = listener.address
        """The numeric address, with the port in use."""
        self._listener = listener
        self._handler = handler
        self._tasks: set[asyncio.Task[None]] = set()
        self._accepting = asyncio.create_task(self._accept_all())

    async def serve_forever(self) -> None:
        """Waits until the server is closed."""
        await asyncio.shield(self._accepting)

    def close(self) -> None:
        """Frees the port, and cancels the handlers."""
        self._listener.close()
        for task in self._tasks:
            task.cancel()

    async def __aenter__(self) -> Server:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
        await asyncio.wait([self._accepting, *self._tasks])

    async def _accept_all(self) -> None:
        with suppress(ClosedError):
            async with self._listener:
                while True:
                    task = asyncio.create_task(self._handle(await self._listener.accept()))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)

    async def _handle(self, connection: Connection) -> None:
        async with connection:
            try:
                await self._handler(connection)
            except Exception as error:
                if not (isinstance(error, (ClosedError, BrokenError)) and connection._has_ended):
                    message = f"the handler of {connection.peer_address} failed"
                    report = {"message": message, "exception": error}
                    asyncio.get_running_loop().call_exception_handler(report)


def serve(
    handler: Handler, address: str, *, shared: bool = False, context: Context | None = None
) -> Opening[Server]:
    """Listens as `listen` does, and runs `handler(connection)` as a task for each connection.

    The connection is closed when its handler returns. The loop's exception handler gets any
    exception but the one that says that the connection has ended.
    """

    async def open_server() -> Server:
        return Server(await listen(address, shared=shared, context=context), handler)

    return Opening(open_server())
