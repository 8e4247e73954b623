# SPDX-License-Identifier: BSD-3-Clause
"""A server for plain threads: a thread for each connection."""

from __future__ import annotations

import threading
import traceback
from collections.abc import Callable
from contextlib import suppress

from ._blocking import Connection, Listener, listen
from ._context import Context
from ._errors import BrokenError, ClosedError

Handler = Callable[[Connection], object]


class Server:
    """Accepts connections from the moment that it is opened, on a daemon thread."""

    def __init__(self, listener: Listener, handler: Handler) -> None:
        self.address = listener.address
        """The numeric address, with the port in use."""
        self._listener = listener
        self._handler = handler
        self._threads: dict[Connection, threading.Thread] = {}
        self._accepting = threading.Thread(target=self._accept_all, name="weft server", daemon=True)
        self._accepting.start()

    def serve_forever(self) -> None:
        """Waits until the server is closed."""
        self._accepting.join()

    def close(self) -> None:
        """Frees the port, and closes the connections."""
        self._listener.close()
        self._accepting.join()
        for connection in self._threads.copy():
            connection.close()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
        for thread in self._threads.copy().values():
            thread.join()

    def _accept_all(self) -> None:
        with suppress(ClosedError), self._listener:
            while True:
                self._start_handler(self._listener.accept())

    def _start_handler(self, connection: Connection) -> None:
        name = f"weft handler of {connection.peer_address}"
        thread = threading.Thread(target=self._handle, args=[connection], name=name, daemon=True)
        self._threads[connection] = thread
        try:
            thread.start()
        except RuntimeError:  # out of threads; later clients may still be served
            del self._threads[connection]
            connection.close()
            traceback.print_exc()

    def _handle(self, connection: Connection) -> None:
        try:
            self._handler(connection)
        except (ClosedError, BrokenError):
            if not connection._has_ended:
                raise
        finally:
            connection.close()
            del self._threads[connection]


def serve(
    handler: Handler, address: str, *, shared: bool = False, context: Context | None = None
) -> Server:
    """Listens as `listen` does, and runs `handler(connection)` on a thread for each connection.

    The connection is closed when its handler returns. `threading.excepthook` gets any exception but
    the one that says that the connection has ended.
    """
    return Server(listen(address, shared=shared, context=context), handler)
