# SPDX-License-Identifier: BSD-3-Clause
"""The Dask backend. It needs the installed package, for its entry point."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask.array
import numpy
import pytest
from distributed import Client, LocalCluster, wait
from distributed.comm import CommClosedError, connect, listen
from distributed.protocol import to_serialize

DASK = str(Path(sys.executable).with_name("dask"))


def job():
    """Each chunk of the result needs a chunk from across the diagonal."""
    square = dask.array.random.default_rng(1).integers(100, size=(2000, 2000), chunks=500)
    return (square * square.T).sum(axis=0)


@pytest.fixture(scope="module")
def expected():
    return job().compute(scheduler="sync")


def cluster(**options):
    return LocalCluster(
        protocol="weft://", n_workers=2, threads_per_worker=1, dashboard_address=None, **options
    )


async def test_frames_of_every_kind_cross_and_a_close_flushes():
    accepted = asyncio.Queue()
    arrays = [numpy.arange(size) for size in [0, 5, 100_000, 0, 10_000_000] + [3] * 300]
    async with listen("weft://127.0.0.1", accepted.put) as listener:
        near = await connect(listener.contact_address)
        far = await accepted.get()
    await near.write({"arrays": [to_serialize(each) for each in arrays]})
    closing = asyncio.create_task(near.close())
    received = (await far.read())["arrays"]
    assert len(received) == len(arrays) and all(map(numpy.array_equal, received, arrays))
    assert received[4].flags.writeable
    await closing
    with pytest.raises(CommClosedError):
        await far.read()
    assert near.closed() and far.closed()


def test_required_encryption_needs_a_key():
    with pytest.raises(RuntimeError, match="WEFT_KEY_FILE"):
        listen("weft://127.0.0.1", print, require_encryption=True)


def test_a_job_survives_a_killed_worker(expected):
    with cluster() as workers, Client(workers) as client:
        pids = client.run(os.getpid)
        assert all(address.startswith("weft://") for address in pids)
        held = client.persist(job())
        wait(held)
        assert numpy.array_equal(held.compute(), expected)
        assert any(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_count_total).values()
        )
        os.kill(pids.popitem()[1], signal.SIGKILL)
        assert numpy.array_equal(held.compute(), expected)


ACROSS = """
set -e
unshare --net sleep 200 & far=$!
until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
there="nsenter --net=/proc/$far/ns/net"
ip link add near type veth peer name far netns $far
ip address add 10.0.0.1/24 dev near; ip link set near up; ip link set lo up
$there sh -c 'ip address add 10.0.0.2/24 dev far; ip link set far up; ip link set lo up'
worker="worker weft://10.0.0.1:8786 --nthreads 1 --no-nanny --no-dashboard"
"$0" scheduler --protocol weft --host 10.0.0.1 --port 8786 --no-dashboard &
"$0" $worker --host 10.0.0.1 &
$there "$0" $worker --host 10.0.0.2 &
"$1" -c "$2"
"""
CLIENT = """
import json, test_dask
from distributed import Client
client = Client("weft://10.0.0.1:8786", timeout=80)
client.wait_for_workers(2)
transports = client.run(lambda dask_worker: dask_worker.batched_stream.comm.extra_info["transport"])
print(json.dumps([test_dask.job().compute().tolist(), sorted(transports.values())]))
"""


def test_a_job_runs_across_network_namespaces(expected):
    # The namespace of process ids ends the scheduler and the workers with the shell.
    unshare = [
        "unshare",
        "--map-root-user",
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("namespaces are not allowed here")
    result = subprocess.run(
        [*unshare, "sh", "-c", ACROSS, DASK, sys.executable, CLIENT],
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(result.stdout) == [expected.tolist(), ["shm", "tcp"]]
