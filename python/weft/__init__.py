# SPDX-License-Identifier: BSD-3-Clause
"""Connections, messages and remote memory between Linux processes.

This module is for asyncio. `weft.sync` has the same calls for plain threads.
"""

from ._asyncio import Connection, Listener, connect, listen
from ._asyncio_server import Server, serve
from ._binding import VERSION
from ._context import Context, keygen
from ._errors import (
    AccessError,
    BrokenError,
    ClosedError,
    DeniedError,
    Error,
    InvalidError,
    RefusedError,
    TimedOutError,
)
from ._memory import Region, Remote, allocate, register

__version__ = VERSION
__all__ = [
    "AccessError",
    "BrokenError",
    "ClosedError",
    "Connection",
    "Context",
    "DeniedError",
    "Error",
    "InvalidError",
    "Listener",
    "RefusedError",
    "Region",
    "Remote",
    "Server",
    "TimedOutError",
    "allocate",
    "connect",
    "keygen",
    "listen",
    "register",
    "serve",
]
