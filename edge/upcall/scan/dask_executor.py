"""Run a scan's tasks on a Dask cluster whose workers share the file system."""

import logging
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import distributed
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from upcall.errors import UpcallError
from upcall.model.archive import load_model, save_model
from upcall.model.model import Model
from upcall.scan.planning import RecordingInfo, ScanSegment, read_headers
from upcall.scan.worker import ScanOptions, ScanWorker, SegmentResult
from upcall.util.parallel import iterate_results

_CONNECT_TIMEOUT_S = 10
_RECOUNT_INTERVAL_S = 5.0

_logger = logging.getLogger(__name__)


class DaskExecutor:
    """Tasks are idempotent, because the scheduler reassigns those of a worker that dies."""

    def __init__(self, address: str, model: Model, options: ScanOptions) -> None:
        self._address, self._options = address, options
        try:
            self._client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UpcallError(
                f"no Dask scheduler responds at {address}: start one with `dask scheduler`, and "
                "give the address that it prints"
            ) from error
        self._thread_count, self._counted_s = 1, -_RECOUNT_INTERVAL_S
        with tempfile.TemporaryDirectory() as directory:
            save_model(model, path := Path(directory, "model.upcall"))
            # A task, unlike scattered data, can be run again if the worker that holds it dies.
            self._model_file = self._client.submit(bytes, path.read_bytes())

    @property
    def jobs(self) -> int:
        """The number of worker threads, refreshed periodically because a cluster can be resized."""
        if time.monotonic() - self._counted_s > _RECOUNT_INTERVAL_S:
            self._thread_count, self._counted_s = (
                sum(self._client.nthreads().values()),
                time.monotonic(),
            )
            if not self._thread_count:
                _logger.info("Waiting for workers: start some with `dask worker %s`", self._address)
        return max(self._thread_count, 1)

    def read_headers(
        self, batches: Iterable[Sequence[tuple[str, str]]]
    ) -> Iterator[list[RecordingInfo | str]]:
        return self._map_tasks(read_headers, batches)

    def scan_segments(self, batches: list[list[ScanSegment]]) -> Generator[list[SegmentResult]]:
        return self._map_tasks(_scan_segments, batches, self._model_file, self._options)

    def _map_tasks(
        self, function: Callable[..., Any], tasks: Iterable[Any], *shared: object
    ) -> Generator[Any]:
        def submit(task: Any) -> Any:
            # Dask would look for other tasks' keys inside a bare list.
            return self._client.submit(partial(function, task), *shared, pure=False)

        try:
            yield from iterate_results(submit, tasks, lambda: self.jobs)
        except distributed.KilledWorker as error:
            raise UpcallError(
                "one task of the scan has killed several workers: see their logs, then run the "
                "same command to resume"
            ) from error
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise UpcallError(
                f"lost the scheduler at {self._address}: run the same command to resume"
            ) from error
        except (ImportError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UpcallError(
                f"the cluster failed ({cause}): install this version of upcall on the scheduler "
                "and on every worker"
            ) from error

    def close(self) -> None:
        self._client.close()


@lru_cache(maxsize=2)
def _load_model_bytes(model_file: bytes) -> Model:
    """Each worker checks the model itself, and runs native code only if it trusts the signer."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "model.upcall")).write_bytes(model_file)
        return load_model(path)


def _scan_segments(
    segments: list[ScanSegment], model_file: bytes, options: ScanOptions
) -> list[SegmentResult]:
    return ScanWorker(_load_model_bytes(model_file), options).scan_segments(segments)
