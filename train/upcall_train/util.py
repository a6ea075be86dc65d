"""Helpers that several stages share."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing

from upcall.util.parallel import count_cores, map_parallel
from upcall.util.progress import Progress

_MAX_THREADS = 8  # Each holds a copy of the feature matrix.


def subsample_evenly[T](items: Sequence[T], max_count: int) -> Sequence[T]:
    """Return at most `max_count` of the items, evenly spaced."""
    return items[:: max(-(-len(items) // max_count), 1)]


def map_with_progress[T, R](function: Callable[[T], R], tasks: Sequence[T], title: str) -> list[R]:
    """Run `tasks` in parallel, showing progress if messages are logged at level INFO."""
    results = []
    is_shown = logging.getLogger(__name__).isEnabledFor(logging.INFO)
    with closing(Progress(title, len(tasks), is_shown)) as progress:
        for result in map_parallel(function, tasks, min(count_cores(), _MAX_THREADS)):
            results.append(result)
            progress.advance(1)
    return results
