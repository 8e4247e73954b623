# SPDX-License-Identifier: BSD-3-Clause
"""Contexts, and what becomes of them at a fork and at exit."""

from __future__ import annotations

import multiprocessing.util
import os
import threading
import weakref
from typing import TYPE_CHECKING

from . import _binding
from ._errors import from_status

if TYPE_CHECKING:
    from ._connection import BaseConnection, BaseListener

__all__ = ["Context", "chosen", "is_exiting", "keygen"]


class Context:
    """Settings, and the connections and regions that have them.

    Calls that get no `context` use a default one, which follows the WEFT_* variables. A peer can
    reach only the regions of the context that its connection belongs to.

    `transports` is a list in order of preference, such as "shm,tcp". With a `key_file`, only peers
    that have the same key are admitted, and traffic over a network is encrypted.
    """

    def __init__(
        self, *, transports: str | None = None, key_file: str | os.PathLike[str] | None = None
    ) -> None:
        key = None if key_file is None else os.fsencode(key_file)
        if key is not None and (not key or b"\0" in key):
            # The engine would take it for no key, or for another file.
            raise from_status("WEFT_E_KEY_FILE", f"{key_file!r} is not the name of a key file")
        self._native = _binding.Context(transports, key)
        self._members: weakref.WeakValueDictionary[int, BaseConnection | BaseListener]
        self._members = weakref.WeakValueDictionary()
        _process.contexts.add(self)

    def close(self) -> None:
        """Closes everything in the context. It returns once what was sent has left this host."""
        for reference in self._members.valuerefs():
            if member := reference():
                member._end()
        self._native.close()
        _process.contexts.discard(self)

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Process:
    """The open contexts of this process. A child of fork() starts again with none."""

    def __init__(self) -> None:
        self.contexts: set[Context] = set()
        self.default: Context | None = None
        self.default_lock = threading.Lock()
        self.is_exiting = False
        self._close_at_exit()
        # A child of multiprocessing starts by clearing the finalizers.
        multiprocessing.util.register_after_fork(self, _Process._close_at_exit)

    def _close_at_exit(self) -> None:
        # Unlike atexit, this also runs in the children of multiprocessing. And it comes after the
        # exit functions of libraries that loaded Weft late and still use it, as Dask does.
        multiprocessing.util.Finalize(None, _close_after_threads, exitpriority=-1)


def _close_after_threads() -> None:
    """A child of multiprocessing may run its finalizers before it joins its threads."""
    ours = threading.current_thread(), threading.main_thread()
    running = [thread for thread in threading.enumerate() if not (thread.daemon or thread in ours)]
    if running and _process.contexts:
        threading.Thread(target=_close_all, args=[running]).start()
    else:
        _close_all([])


def _close_all(after: list[threading.Thread]) -> None:
    for thread in after:
        thread.join()
    _process.is_exiting = True
    for context in _process.contexts.copy():
        context.close()


def _forget_parent() -> None:
    global _process
    _process = _Process()


_process = _Process()
os.register_at_fork(after_in_child=_forget_parent)


def is_exiting() -> bool:
    return _process.is_exiting


def chosen(context: Context | None) -> Context:
    if context:
        return context
    with _process.default_lock:
        if not _process.default:
            _process.default = Context()
        return _process.default


def keygen(path: str | os.PathLike[str]) -> None:
    """Writes a new key to a new file that only its owner can read."""
    _binding.keygen(os.fsencode(path))
