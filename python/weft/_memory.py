# SPDX-License-Identifier: BSD-3-Clause
"""Regions: memory that peers may access, and the handles by which they name it."""

from __future__ import annotations

import operator
import struct
from typing import NamedTuple

from . import _binding
from ._context import Context, chosen
from ._errors import from_status

_PACKED = struct.Struct("<QIQ")


class Remote(NamedTuple):
    """Names memory of a region for a peer. Pickle it, or send `bytes(remote)`."""

    address: int
    key: int
    length: int

    def part(self, offset: int, length: int | None = None) -> Remote:
        """Names `length` bytes from `offset`; by default, all the rest."""
        offset = operator.index(offset)
        length = self.length - offset if length is None else operator.index(length)
        if not 0 <= offset <= offset + length <= self.length:
            reason = f"{length} bytes at offset {offset} lie outside the {self.length} named here"
            raise from_status("WEFT_E_INVALID", reason)
        return Remote(self.address + offset, self.key, length)

    def __bytes__(self) -> bytes:
        return _PACKED.pack(*self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Remote:
        """The reverse of `bytes(remote)`. Unlike unpickling, it is safe with any peer's data."""
        if len(data) != _PACKED.size:
            reason = f"a packed Remote has {_PACKED.size} bytes, and this has {len(data)}"
            raise from_status("WEFT_E_INVALID", reason)
        return cls(*_PACKED.unpack(data))


class Region(_binding.Region):
    """Memory that peers may access until `close()`, or until nothing refers to the region.

    It has the buffer protocol, so `numpy.frombuffer(region)` and `memoryview(region)` view it.
    Views stay valid after `close()`.
    """

    @property
    def remote(self) -> Remote:
        """The handle for peers."""
        return Remote(*self._query())

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _rights(writable: bool, durable: bool = False) -> int:
    writing = _binding.ALLOW_WRITE | _binding.ALLOW_ATOMIC if writable else 0
    return _binding.ALLOW_READ | writing | (_binding.ALLOW_DURABLE if durable else 0)


def allocate(size: int, *, writable: bool = False, context: Context | None = None) -> Region:
    """Makes a region of `size` zero bytes. Peers can read it, and change it if `writable`.

    This is the fastest kind: a peer on the same host copies to and from it by itself.
    """
    return Region(chosen(context)._native, operator.index(size), _rights(writable))


def register(
    buffer: object,
    *,
    writable: bool = False,
    durable: bool = False,
    context: Context | None = None,
) -> Region:
    """Makes a region of an existing buffer. Peers can read it, and change it if `writable`.

    With `durable`, peers can flush it to storage. The buffer must then be a shared mapping of a
    file, such as an `mmap.mmap` or a `numpy.memmap`.
    """
    if isinstance(buffer, int):
        raise TypeError("register() takes a buffer; for new memory of a size, use allocate()")
    return Region(chosen(context)._native, buffer, _rights(writable, durable))
