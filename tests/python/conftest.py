# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures, a bound on every test, and TAP lines for scripts/count_cases.py."""

import asyncio
import faulthandler
import inspect
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import weft.sync

PATIENCE = 100  # seconds


def pytest_addoption(parser):
    parser.addoption("--tap", action="store_true", help="end with a TAP line for each test")


def pytest_terminal_summary(terminalreporter, config):
    forms = {"passed": "ok - {}", "skipped": "ok - {} # SKIP", "failed": "not ok - {}"}
    for outcome, form in forms.items() if config.getoption("tap") else ():
        for report in terminalreporter.stats.get(outcome, []):
            terminalreporter.write_line(form.format(report.head_line))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test that is a coroutine."""
    function = pyfuncitem.obj
    if not inspect.iscoroutinefunction(function):
        return None
    names = inspect.signature(function).parameters
    asyncio.run(function(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture(autouse=True)
def bounded():
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def far():
    """A second context, so that a connection really crosses the transport."""
    with weft.Context() as context:
        yield context


@pytest.fixture
def pair(far):
    """Blocking connections: one of the default context, and its peer in `far`."""
    with weft.sync.listen("127.0.0.1:0", context=far) as listener, ThreadPoolExecutor() as pool:
        accepted = pool.submit(listener.accept)
        with weft.sync.connect(listener.address) as near:
            yield near, accepted.result()


@pytest.fixture
def open_pair(far):
    """Returns a coroutine function that makes the same pair for asyncio."""

    async def make():
        async with weft.listen("127.0.0.1:0", context=far) as listener:
            return await asyncio.gather(weft.connect(listener.address), listener.accept())

    return make


@pytest.fixture
def spawn():
    """Returns a function that starts Python on some source, with pipes to its streams."""
    children = []

    def start(source, *arguments, prefix=()):
        source = "import asyncio, os, signal, sys, threading, weft, weft.sync\n" + textwrap.dedent(
            source
        )
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*prefix, sys.executable, "-u", "-c", source, *arguments]
        children.append(subprocess.Popen(command, text=True, **pipes))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def peer(spawn):
    """Returns a function that runs source in a process where `conn` is connected to this one."""

    def start(source):
        with weft.sync.listen("127.0.0.1:0") as listener:
            source = "conn = weft.sync.connect(sys.argv[1])\n" + textwrap.dedent(source)
            child = spawn(source, listener.address)
            return child, listener.accept()

    return start
