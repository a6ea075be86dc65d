"""Run independent tasks on threads. The kernels, libsndfile and XGBoost release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Protocol

_TASKS_PER_JOB = 4  # Enough submitted tasks to keep each job busy, few enough to bound memory.


class _Future[R](Protocol):
    def result(self) -> R: ...


def count_cores() -> int:
    return os.process_cpu_count() or 1


def iterate_results[T, R](
    submit: Callable[[T], _Future[R]], tasks: Iterable[T], count_jobs: Callable[[], int]
) -> Iterator[R]:
    """Submit tasks a few ahead of the consumer, and yield their results in order."""
    pending: deque[_Future[R]] = deque()
    for task in tasks:
        pending.append(submit(task))
        while len(pending) > _TASKS_PER_JOB * count_jobs():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def map_parallel[T, R](
    function: Callable[[T], R],
    tasks: Iterable[T],
    job_count: int,
    on_exit: Callable[[], object] = lambda: None,
) -> Generator[R]:
    """Yield results in order. `on_exit` runs before the wait for tasks that are still running."""
    if job_count == 1:
        yield from map(function, tasks)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(job_count)
    try:
        yield from iterate_results(
            lambda task: pool.submit(function, task), tasks, lambda: job_count
        )
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)
