# SPDX-License-Identifier: BSD-3-Clause
"""Weft for plain threads. Regions, contexts and exceptions are those of `weft` itself."""

from ._blocking import Connection, Listener, connect, listen
from ._blocking_server import Server, serve

__all__ = ["Connection", "Listener", "Server", "connect", "listen", "serve"]
