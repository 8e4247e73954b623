# SPDX-License-Identifier: BSD-3-Clause
"""Joins a queue to an asyncio loop."""

from __future__ import annotations

import asyncio
import os
import time
import weakref

from . import _binding
from ._context import Context
from ._errors import Error

# While tasks are resumed at least this often, the loop does not sleep, and polls in each turn.
_SPIN_SECONDS = 100e-6


class Driver:
    """Takes a queue's events when its descriptors are readable, and resumes the waiting tasks.

    The loop refers to the driver until `detach()`, or until the loop is closed.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.loop = asyncio.get_running_loop()
        self.queue = _binding.Queue(context._native, True)
        self.watchers: list[asyncio.Future[None]] = []  # resumed by every poll
        self._pid = os.getpid()
        self._will_arm = False
        self._resumed_at = self._spin_until = 0.0
        self.loop.add_reader(self.queue.event_fd, self.poll)
        self.loop.add_reader(self.queue.wakeup_fd, self._wake_up)
        self.poll()

    def poll(self) -> None:
        try:
            self.queue.poll()
        except Error:  # the context is closed
            self.detach()
        self._resume()
        # Arm only after the resumed tasks have run, or each of their sends would signal the loop.
        if not self._will_arm:
            self._will_arm = True
            self.loop.call_soon(self._spin_or_arm)

    def _spin_or_arm(self) -> None:
        self._will_arm = False
        if time.monotonic() < self._spin_until:
            os.sched_yield()  # the peer may be waiting for this CPU
            self.poll()
        else:
            self.queue.arm()

    def _resume(self) -> None:
        resumed = self.queue.resumed
        if resumed or self.watchers:
            now = time.monotonic()
            is_busy = now - self._resumed_at < _SPIN_SECONDS
            self._spin_until = now + _SPIN_SECONDS if is_busy else 0
            self._resumed_at = now
            # Another thread may append to the list meanwhile.
            count = len(resumed)
            waiters = resumed[:count] + self.watchers
            del resumed[:count]
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def _wake_up(self) -> None:
        os.read(self.queue.wakeup_fd, 8)
        self.poll()

    def detach(self) -> None:
        if os.getpid() != self._pid:
            return  # a child of fork() shares the loop's epoll set with its parent
        self.loop.remove_reader(self.queue.event_fd)
        self.loop.remove_reader(self.queue.wakeup_fd)
        self._resume()

    def check_loop(self) -> None:
        if asyncio.get_running_loop() is not self.loop:
            raise RuntimeError("this object belongs to another event loop; open one in this loop")

    def new_waiter(self) -> asyncio.Future[None]:
        self.check_loop()
        return self.loop.create_future()


_shared: weakref.WeakValueDictionary[tuple[int, int], Driver] = weakref.WeakValueDictionary()


def shared_driver(context: Context) -> Driver:
    """The driver of all the context's connections in the running loop."""
    key = id(context), id(asyncio.get_running_loop())  # the driver keeps both alive
    driver = _shared.get(key)
    if not driver:
        driver = _shared[key] = Driver(context)
    return driver
