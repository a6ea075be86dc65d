"""Run a scan's tasks on this machine's threads."""

from collections.abc import Generator, Iterable, Iterator, Sequence

from upcall.scan.planning import RecordingInfo, ScanSegment, read_headers
from upcall.scan.worker import ScanWorker, SegmentResult
from upcall.util.parallel import count_cores, map_parallel


class LocalExecutor:
    def __init__(self, worker: ScanWorker, jobs: int | None) -> None:
        self._worker, self.jobs = worker, jobs or count_cores()

    def read_headers(
        self, batches: Iterable[Sequence[tuple[str, str]]]
    ) -> Iterator[list[RecordingInfo | str]]:
        return map(read_headers, batches)

    def scan_segments(self, batches: list[list[ScanSegment]]) -> Generator[list[SegmentResult]]:
        self._worker.cancelled = False
        job_count = self.jobs if len(batches) > 1 else 1
        return map_parallel(self._worker.scan_segments, batches, job_count, self._cancel)

    def _cancel(self) -> None:
        self._worker.cancelled = True

    def close(self) -> None:
        """There is nothing to release."""
