# SPDX-License-Identifier: BSD-3-Clause
"""A backend for Dask's addresses `weft://host:port`. Dask finds it by its entry point.

One Dask message is a list of frames. The first Weft message has their lengths. Each large object
starts a Weft message of its own, so that it lands in memory that can be freed by itself.
"""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from struct import unpack_from
from typing import Any

import distributed.comm.core as core
from distributed.comm.addressing import parse_host_port, unparse_host_port
from distributed.comm.tcp import TCP, BaseTCPBackend
from distributed.comm.utils import ensure_concrete_host, from_frames, to_frames
from distributed.protocol.utils import host_array, pack_frames_prelude

from . import _asyncio, _binding
from ._errors import ClosedError, Error

_PREFIX = "weft://"
_LARGE_FRAME = 64 << 10


def _messages(frames: list[memoryview]) -> Iterator[list[memoryview]]:
    """Groups the frames. The shards of one object stay together, since Dask joins them in place."""
    group = [memoryview(pack_frames_prelude(frames))]
    for frame in frames:
        if frame.nbytes >= _LARGE_FRAME and frame.obj is not group[-1].obj:
            yield group
            group = []
        group.append(frame)
    yield group


def _split(message: memoryview, lengths: deque[int]) -> Iterator[memoryview]:
    """Yields the frames of one message, and removes their lengths."""
    while lengths and lengths[0] <= len(message):
        length = lengths.popleft()
        yield message[:length]
        message = message[length:]


def _check_encryption(options: dict[str, Any]) -> None:
    if options.get("require_encryption") and not os.environ.get("WEFT_KEY_FILE"):
        raise RuntimeError("Dask requires encryption; for weft://, set WEFT_KEY_FILE to a key")


class Comm(core.Comm):
    def __init__(self, connection: _asyncio.Connection, deserialize: bool) -> None:
        self._connection = connection
        self._local_addr = _PREFIX + connection.local_address
        self._peer_addr = _PREFIX + connection.peer_address
        self._last_send: _binding.Operation | None = None
        super().__init__(deserialize=deserialize)

    @property
    def local_address(self) -> str:
        return self._local_addr

    @property
    def peer_address(self) -> str:
        return self._peer_addr

    @property
    def extra_info(self) -> dict[str, str]:
        return {"transport": self._connection.transport}

    async def read(self, deserializers: Any = None) -> Any:
        try:
            frames = await self._receive_frames()
        except Error as error:
            raise self._ended(error) from error
        except BaseException:
            self.abort()  # some of the frames may be gone
            raise
        return await from_frames(frames, self.deserialize, deserializers, self.allow_offload)

    async def write(self, msg: Any, serializers: Any = None, on_error: Any = "message") -> int:
        """Returns without waiting for the peer, as over tcp://. Dask relies on that."""
        context = {"sender": self.local_info, "recipient": self.remote_info}
        frames = await to_frames(
            msg,
            allow_offload=self.allow_offload,
            serializers=serializers,
            on_error=on_error,
            context=context | self.handshake_options,
            frame_split_size=TCP.max_shard_size,
        )
        views = [memoryview(frame) for frame in frames]
        try:
            for group in _messages(views):
                buffers = tuple(group) if len(group) <= _binding.MAX_BUFFERS else (b"".join(group),)
                self._last_send = self._connection._native.send(buffers)
        except Error as error:
            raise self._ended(error) from error
        self._connection._driver.poll()
        return sum(view.nbytes for view in views)

    async def close(self) -> None:
        last_send, self._last_send = self._last_send, None
        try:
            if last_send and last_send.pending:
                with suppress(Error):
                    await self._connection._finish(last_send)
        finally:
            self.abort()

    def abort(self) -> None:
        self._connection.close()

    def closed(self) -> bool:
        return self._connection.closed

    def _ended(self, error: Error) -> Exception:
        self.abort()
        closed: Exception = core.CommClosedError(f"in {self}: {error}")
        return closed

    async def _receive_message(self) -> memoryview:
        message: memoryview = host_array(await self._connection.peek())
        await self._connection.recv_into(message)
        return message

    async def _receive_frames(self) -> list[memoryview]:
        first = await self._receive_message()
        (count,) = unpack_from("Q", first)
        lengths = deque(unpack_from(f"{count}Q", first, 8))
        frames = list(_split(first[8 + 8 * count :], lengths))
        while lengths:
            frames += _split(await self._receive_message(), lengths)
        return frames


class Connector(core.Connector):
    async def connect(self, address: str, deserialize: bool = True, **options: Any) -> Comm:
        _check_encryption(options)
        # Dask has its own timeout.
        return Comm(await _asyncio.connect(address, timeout=None), deserialize)


class Listener(core.BaseListener):
    prefix = _PREFIX

    def __init__(
        self,
        address: str,
        handler: Callable[[Comm], Awaitable[object]],
        deserialize: bool = True,
        allow_offload: bool = True,
        default_host: str | None = None,
        default_port: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        _check_encryption(options)
        self._host, self._port = parse_host_port(address, default_port)
        self._handler = handler
        self._deserialize = deserialize
        self._allow_offload = allow_offload
        self._default_host = default_host
        self._listener: _asyncio.Listener | None = None
        self._tasks: set[asyncio.Future[None]] = set()  # the loop refers to tasks only weakly

    async def start(self) -> None:
        address = unparse_host_port(self._host or "0.0.0.0", None)
        self._listener = await _asyncio.listen(f"{address}:{self._port}")
        self._host, self._port = parse_host_port(self._listener.address)
        self._start_task(self._accept_all(self._listener))

    def stop(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None

    def get_host_port(self) -> tuple[str, int]:
        return self._host, self._port

    @property
    def listen_address(self) -> str:
        return f"{_PREFIX}{unparse_host_port(self._host, self._port)}"

    @property
    def contact_address(self) -> str:
        host = ensure_concrete_host(self._host, default_host=self._default_host)
        return f"{_PREFIX}{unparse_host_port(host, self._port)}"

    def _start_task(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept_all(self, listener: _asyncio.Listener) -> None:
        with suppress(ClosedError):
            while True:
                self._start_task(self._handle(Comm(await listener.accept(), self._deserialize)))

    async def _handle(self, comm: Comm) -> None:
        comm.allow_offload = self._allow_offload
        if not self._listener:  # stopped since the accept
            return comm.abort()
        try:
            await self.on_connection(comm)
        except core.CommClosedError:
            return
        await self._handler(comm)


class Backend(BaseTCPBackend):
    """Addresses are those of TCP."""

    _connector_class = Connector
    _listener_class = Listener
