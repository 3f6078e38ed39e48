"""Runs tasks side by side, and starts them in order."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import TypeVar

Task = TypeVar("Task")


def side_by_side(
    tasks: Sequence[Task], work: Callable[[Task], None], jobs: int, is_alone: Callable[[Task], bool]
) -> None:
    """After an error no more tasks start. It is raised once those that had started have ended."""
    with ThreadPoolExecutor(jobs, thread_name_prefix="probe") as pool:
        for alone, group in groupby(tasks, is_alone):
            if alone:
                for task in group:
                    work(task)
            else:
                list(pool.map(work, group))
