"""Tasks side by side, started in order."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import TypeVar

Task = TypeVar("Task")


def side_by_side(
    tasks: Sequence[Task], work: Callable[[Task], None], jobs: int, is_alone: Callable[[Task], bool]
) -> None:
    """An error starts nothing more, and is raised once the tasks that had started have ended."""
    with ThreadPoolExecutor(jobs, thread_name_prefix="probe") as pool:
        for alone, group in groupby(tasks, is_alone):
            list((map if alone else pool.map)(work, group))
