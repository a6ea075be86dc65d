import os
import signal
import socket
from itertools import islice

import pytest
from distributed import LocalCluster

import upcall
from tests.support.audio import generate_audio, write_audio
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.errors import UpcallError
from upcall.scan import Scan, dask_executor


@pytest.mark.usefixtures("_short_segments")
def test_cluster_that_loses_a_worker_gives_the_same_events(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    write_audio("d/long.wav", generate_audio(3000, range(5, 2990, 20)))
    write_audio("d/short.wav", generate_audio(20, [10]))
    (tmp_path / "d/empty.wav").touch()
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Scan("d", RIGHT_WHALE_MODEL, scheduler=cluster.scheduler_address) as scan,
    ):
        effort = []
        stream = scan.events(on_effort=effort.extend)
        events = list(islice(stream, 30))
        # The worker that holds the most results, which the scan has yet to collect.
        busiest_worker = max(
            cluster.scheduler.workers.values(), key=lambda worker: len(worker.has_what)
        )
        nanny = cluster.workers[busiest_worker.name]
        nanny.status = type(nanny.status).closing_gracefully  # So that it is not restarted.
        os.kill(nanny.pid, signal.SIGKILL)
        events += stream
        assert busiest_worker.address not in cluster.scheduler.workers
    assert list(scan.problems) == ["d/empty.wav"]
    assert len(events) > 150
    expected = upcall.detect("d", RIGHT_WHALE_MODEL, jobs=1)
    assert (events, effort) == (expected, expected.effort)


def test_unreachable_scheduler_raises_descriptive_error(monkeypatch):
    monkeypatch.setattr(dask_executor, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UpcallError, match="no Dask scheduler"):
            upcall.detect(
                write_audio("a.wav", generate_audio(5, [])),
                scheduler=f"127.0.0.1:{unused.getsockname()[1]}",
            )
