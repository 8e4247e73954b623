# SPDX-License-Identifier: BSD-3-Clause
"""Connections and listeners for plain threads."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _binding
from ._connection import BaseConnection, BaseListener, Blocks, old_value
from ._context import Context, chosen, is_exiting
from ._errors import ClosedError, Error, from_status
from ._memory import Remote

T = TypeVar("T")


class _Turns:
    """A queue on which threads take turns to wait."""

    def __init__(self, context: Context) -> None:
        self.queue = _binding.Queue(context._native, False)
        self._lock = threading.RLock()
        self._pid = os.getpid()

    def repeat(self, attempt: Callable[[], T | None], timeout: float | None) -> T:
        """Waits for this thread's turn, and then until `attempt` returns other than None."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        try:
            if not self._lock.acquire(blocking=False):
                self._await_turn(timeout if deadline < math.inf else None)
            try:
                result = self._repeat_until(attempt, deadline)
            finally:
                self._lock.release()
        except Error:
            if is_exiting() and threading.current_thread().daemon:
                raise SystemExit from None  # ends the thread without a traceback
            raise
        if result is None:
            raise from_status("WEFT_E_TIMEOUT", f"the wait timed out after {timeout} s")
        return result

    def _await_turn(self, timeout: float | None) -> None:
        if os.getpid() != self._pid:  # the thread that holds the lock is in the parent
            raise from_status("WEFT_E_STALE", "this object was inherited through fork()")
        if not self._lock.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            reason = f"the call did not begin: another thread's was still waiting after {timeout} s"
            raise from_status("WEFT_E_BUSY", reason)

    def _repeat_until(self, attempt: Callable[[], T | None], deadline: float) -> T | None:
        left = math.inf  # even a timeout of 0 takes the events that have come
        while (result := attempt()) is None and left > 0:
            left = deadline - time.monotonic()
            self.queue.wait(left)
        return result


class Connection(BaseConnection):
    """As `weft.Connection`, but calls block, and `for` gives the messages.

    Any number of threads may use a connection at once. A timeout or Ctrl-C ends only the wait, as
    cancelling does there. Timeouts are in seconds.
    """

    def __init__(self, context: Context) -> None:
        self._receivers = _Turns(context)
        self._senders = _Turns(context)
        super().__init__(context, self._receivers.queue, self._senders.queue)

    def send(self, *buffers: object, timeout: float | None = None) -> None:
        """Sends the buffers as one message. It waits while the peer is too far behind."""
        self._finish(lambda: self._native.send(buffers), timeout)

    def recv(self, *, timeout: float | None = None) -> bytes:
        """Returns the next message."""
        return self._receivers.repeat(self._native.take, timeout)

    def recv_into(self, buffer: object, *, timeout: float | None = None) -> int:
        """Puts the next message in `buffer`, and returns its length.

        If this times out, leave the buffer as it is until another receive has returned.
        """
        return self._receivers.repeat(lambda: self._native.take_into(buffer), timeout)

    def peek(self, *, timeout: float | None = None) -> int:
        """Returns the length of the next message, without receiving it."""
        return self._receivers.repeat(self._native.peek, timeout)

    def read(self, remote: Remote, buffer: object, *, timeout: float | None = None) -> None:
        """Fills `buffer` from the peer's memory."""
        self.read_many([(remote, buffer)], timeout=timeout)

    def write(self, remote: Remote, buffer: object, *, timeout: float | None = None) -> None:
        """Copies `buffer` to the peer's memory."""
        self.write_many([(remote, buffer)], timeout=timeout)

    def read_many(self, blocks: Blocks, *, timeout: float | None = None) -> None:
        """Reads each `(remote, buffer)` pair, as one batch."""
        self._finish(lambda: self._post_blocks(_binding.READ, blocks), timeout)

    def write_many(self, blocks: Blocks, *, timeout: float | None = None) -> None:
        """Writes each `(remote, buffer)` pair, as one batch."""
        self._finish(lambda: self._post_blocks(_binding.WRITE, blocks), timeout)

    def fetch_add(self, remote: Remote, amount: int, *, timeout: float | None = None) -> int:
        """Adds to an aligned, unsigned 64-bit word of the peer, and returns its old value."""
        result = bytearray(8)
        self._finish(lambda: self._post_atomic(_binding.FETCH_ADD, remote, result, amount), timeout)
        return old_value(result)

    def compare_swap(
        self, remote: Remote, expected: int, new: int, *, timeout: float | None = None
    ) -> int:
        """Stores `new` in such a word if it holds `expected`, and returns its old value."""
        kind, result = _binding.COMPARE_SWAP, bytearray(8)
        self._finish(lambda: self._post_atomic(kind, remote, result, new, expected), timeout)
        return old_value(result)

    def flush(self, remote: Remote, *, timeout: float | None = None) -> None:
        """Waits until `remote`, and this connection's writes, are on the peer's storage."""
        self._finish(lambda: self._post_flush(remote), timeout)

    def __iter__(self) -> Iterator[bytes]:
        try:
            while True:
                yield self.recv()
        except ClosedError:
            return

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _finish(self, post: Callable[[], _binding.Operation], timeout: float | None) -> None:
        """Posts only in this thread's turn, so that no other thread takes the operation's event."""
        operation = None

        def advance() -> bool | None:
            nonlocal operation
            operation = operation or post()
            if operation.pending:
                return None
            self._native.finish(operation)
            return True

        self._senders.repeat(advance, timeout)


class Listener(BaseListener):
    """A port at which peers connect."""

    def __init__(self, context: Context, address: str, shared: bool) -> None:
        self._acceptors = _Turns(context)
        super().__init__(context, self._acceptors.queue, address, shared)

    def accept(self, *, timeout: float | None = None) -> Connection:
        """Returns the next connection."""
        return self._acceptors.repeat(self._try_accept, timeout)

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _try_accept(self) -> Connection | None:
        if not self._has_request():
            return None
        connection = Connection(self._context)
        try:
            request = self._queue.requests.pop(0)
        except IndexError:  # another thread has just closed the listener
            return None
        connection._accept(request)
        return connection


def connect(
    address: str,
    *,
    timeout: float | None = 10,
    retry: float | None = 0,
    context: Context | None = None,
) -> Connection:
    """Connects as `weft.connect` does."""
    connection = Connection(chosen(context))
    try:
        connection._dial(address, timeout, retry)
        connection._receivers.repeat(connection._native.established, None)
        connection._describe()
    except BaseException:
        connection.close()
        raise
    return connection


def listen(address: str, *, shared: bool = False, context: Context | None = None) -> Listener:
    """Listens as `weft.listen` does."""
    return Listener(chosen(context), address, shared)
