"""Open a source and its verdict store for review."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from upcall.errors import UpcallError
from upcall.util.file_lock import acquire_file_lock
from upcall_train.results.loader import get_review_directory, open_source
from upcall_train.results.source import DetectionSource
from upcall_train.results.verdict_store import STORE_FILENAME, VerdictStore
from upcall_train.review.session import ReviewSession


@contextmanager
def open_review(
    path: str | Path, output_directory: str | Path | None = None
) -> Iterator[ReviewSession]:
    """Open a detections file or a buoy's state directory with its stored verdicts.

    The default `output_directory` for calls.csv is calls.review.
    """
    path = Path(path)
    directory = Path(output_directory or get_review_directory(path))
    if not (directory / STORE_FILENAME).exists() and any(directory.glob("[!.]*")):
        raise UpcallError(f"{directory} contains files that a review could overwrite: use -o NEW")
    if path.resolve().is_relative_to(directory.resolve()):
        raise UpcallError(f"{path} is inside {directory}, the output directory: use -o NEW")
    with open_session(open_source(path, directory), directory) as review:
        yield review


@contextmanager
def open_session(source: DetectionSource, output_directory: Path) -> Iterator[ReviewSession]:
    """Open any source. Only one process at a time can hold `output_directory`."""
    with ThreadPoolExecutor(1) as executor:
        detections = executor.submit(source.read_detections)  # Concurrent with the verdicts.
        if not (output_directory / STORE_FILENAME).exists():
            detections.result()  # An invalid source must create no files.
        with _open_store(output_directory) as store:
            verdicts = store.read_current_table()
            review = ReviewSession(source, detections.result(), output_directory, store, verdicts)
            with closing(review):
                yield review


@contextmanager
def _open_store(output_directory: Path) -> Iterator[VerdictStore]:
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UpcallError(
            f"{output_directory}: {error.strerror}: choose another directory with -o"
        ) from error
    message = f"{output_directory} is open in another `upcall review`: use that one, or stop it"
    with (
        acquire_file_lock(output_directory / ".lock", message),
        VerdictStore(output_directory / STORE_FILENAME) as store,
    ):
        yield store
