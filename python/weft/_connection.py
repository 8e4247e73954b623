# SPDX-License-Identifier: BSD-3-Clause
"""What the connections and listeners of asyncio and of plain threads share: all but waiting."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable

from . import _binding
from ._context import Context
from ._errors import Error, from_status
from ._memory import Remote

Blocks = Iterable[tuple[Remote, object]]

_FOREVER = -1


def _microseconds(seconds: float | None) -> int:
    if seconds is None or seconds == math.inf:
        return _FOREVER
    if not seconds >= 0:
        raise from_status("WEFT_E_INVALID", f"a time cannot be {seconds}; give seconds, or None")
    return math.ceil(seconds * 1e6)


def _word(value: int) -> int:
    value = operator.index(value)
    if not -(2**63) <= value < 2**64:
        raise OverflowError(f"an atomic works on 64 bits, and {value} does not fit")
    return value


def _checked(remote: Remote) -> Remote:
    if not isinstance(remote, Remote):
        raise TypeError(f"expected a weft.Remote, such as region.remote, not {type(remote)}")
    return remote


def old_value(result: bytearray) -> int:
    return int.from_bytes(result, sys.byteorder)


class BaseConnection:
    transport = ""
    """Such as "shm", "tcp" or "tls"."""
    local_address = ""
    peer_address = ""

    def __init__(self, context: Context, queue: _binding.Queue, send_queue: _binding.Queue) -> None:
        self._native = _binding.Connection(queue, send_queue)
        context._members[id(self)] = self

    def __repr__(self) -> str:
        state = "closed" if self.closed else "open"
        return f"<weft connection to {self.peer_address} over {self.transport}, {state}>"

    @property
    def closed(self) -> bool:
        """Whether the connection is known to have ended, with no message left to receive."""
        try:
            self._native.peek()
        except Error:
            return True
        return False

    @property
    def _has_ended(self) -> bool:
        """Unlike `closed`, this holds even if no thread has taken the final event."""
        return self._native.has_ended or self._native.query()[3]

    def close(self) -> None:
        """Closes at once. If a send or an access is unfinished, the peer gets `BrokenError`."""
        self._native.close()

    _end = close

    def _dial(self, address: str, timeout: float | None, retry: float | None) -> None:
        # To the engine, a timeout of 0 means its default.
        self._native.connect(address, _microseconds(timeout) or 1, _microseconds(retry))

    def _describe(self) -> None:
        self.transport, self.local_address, self.peer_address, _ = self._native.query()

    def _accept(self, request: int) -> None:
        self._native.accept(request)
        self._describe()

    def _post_blocks(self, kind: int, blocks: Blocks) -> _binding.Operation:
        pairs = [(_checked(remote), buffer) for remote, buffer in blocks]
        remotes, buffers = zip(*pairs) if pairs else ((), ())
        return self._native.access(kind, 0, remotes, buffers)

    def _post_atomic(
        self, kind: int, remote: Remote, result: bytearray, operand: int, compare: int = 0
    ) -> _binding.Operation:
        remotes = (_checked(remote),)
        return self._native.access(kind, 0, remotes, (result,), _word(operand), _word(compare))

    def _post_flush(self, remote: Remote) -> _binding.Operation:
        remotes = (_checked(remote),)
        return self._native.access(_binding.FLUSH, _binding.DURABLE, remotes, (), remote.length)


class BaseListener:
    def __init__(self, context: Context, queue: _binding.Queue, address: str, shared: bool) -> None:
        self._context = context
        self._queue = queue
        self._is_closed = False
        self.address = queue.listen(address, shared)
        """The numeric address, with the port in use."""
        context._members[id(self)] = self

    def close(self) -> None:
        """Frees the port. Connections that were accepted live on."""
        self._end()

    def _end(self) -> None:
        """Ends every accept. Any thread may call this."""
        self._is_closed = True
        self._queue.stop_listening()

    def _has_request(self) -> bool:
        if self._is_closed:
            raise from_status("WEFT_E_CLOSED", "the listener is closed")
        return bool(self._queue.requests)
