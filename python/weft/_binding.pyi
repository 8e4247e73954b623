# SPDX-License-Identifier: BSD-3-Clause
"""The extension that python/binding builds. A buffer is any object with the buffer protocol."""

from asyncio import Future

from typing_extensions import Self

VERSION: str
MAX_BUFFERS: int
WRITE: int
READ: int
FETCH_ADD: int
COMPARE_SWAP: int
FLUSH: int
DURABLE: int
ALLOW_READ: int
ALLOW_WRITE: int
ALLOW_ATOMIC: int
ALLOW_DURABLE: int

def keygen(path: bytes, /) -> None: ...

class Context:
    def __init__(self, transports: str | None, key_file: bytes | None, /) -> None: ...
    def close(self) -> None:
        """Waits until what was sent has left this host. Close the connections first."""

class Region:
    def __new__(cls, context: Context, size_or_buffer: object, rights: int, /) -> Self: ...
    def _query(self) -> tuple[int, int, int]:
        """Returns the address, the key and the length."""
    def close(self) -> None: ...

class Queue:
    resumed: list[Future[None]]
    """Waiters whose turn has come. The caller of poll() removes and resumes them."""
    requests: list[int]
    """Requests to connect, each for one Connection.accept()."""
    event_fd: int
    """Readable when poll() is due."""
    wakeup_fd: int
    """The same, but this eventfd must be read first."""
    def __init__(self, context: Context, has_descriptors: bool, /) -> None: ...
    def poll(self) -> None:
        """Dispatches a batch of events without blocking."""
    def arm(self) -> None:
        """Makes `event_fd` report the next event. Due after poll(), before the loop sleeps."""
    def wait(self, seconds: float, /) -> None:
        """Sleeps until it can dispatch events. It may return sooner, and runs signal handlers."""
    def listen(self, address: str, shared: bool, /) -> str:
        """Returns the address that was bound."""
    def stop_listening(self) -> None: ...

class Operation:
    pending: int
    """Becomes 0 when the operation has ended."""
    waiter: Future[None] | None

class Connection:
    """No method blocks. One that returns None is to be repeated when `waiters` are resumed."""

    waiters: list[Future[None]]
    has_ended: bool
    def __init__(self, queue: Queue, send_queue: Queue, /) -> None: ...
    def connect(self, address: str, timeout_us: int, retry_us: int, /) -> None: ...
    def accept(self, request: int, /) -> None: ...
    def established(self) -> bool | None: ...
    def query(self) -> tuple[str, str, str, bool]:
        """Returns the transport, the local address, the peer's, and whether it is closing."""
    def send(self, buffers: tuple[object, ...], /) -> Operation: ...
    def access(
        self,
        kind: int,
        flags: int,
        remotes: tuple[tuple[int, int, int], ...],
        buffers: tuple[object, ...],
        operand: int = 0,
        compare: int = 0,
        /,
    ) -> Operation:
        """Posts one access for each remote, with the buffer of the same index if there are any."""
    def finish(self, operation: Operation, /) -> None:
        """Releases the buffers of an operation that has ended, and raises its error."""
    def peek(self) -> int | None: ...
    def take(self) -> bytes | None: ...
    def take_into(self, buffer: object, /) -> int | None: ...
    def close(self) -> None: ...
