"""Running the independent parts of a job on two threads. Most of their time is spent in single-threaded NumPy calls."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from igrt.errors import Cancelled
from igrt.progress import Progress

_THREAD_COUNT = 2
_PROGRESS_INTERVAL_S = 0.1


def map_in_threads[Item, Result](
    function: Callable[[Item, Progress], Result], items: Sequence[Item], progress: Progress, noun: str
) -> list[Result]:
    """Return ``function(item, progress)`` for each item. Only the calling thread calls ``progress``."""
    fractions, is_stopped = [0.0] * len(items), threading.Event()

    def process_item(index: int) -> Result:
        def record_progress(fraction: float, _: str = "") -> None:
            if is_stopped.is_set():
                raise Cancelled
            fractions[index] = fraction

        record_progress(0)
        result = function(items[index], record_progress)
        fractions[index] = 1
        return result

    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        futures = [pool.submit(process_item, index) for index in range(len(items))]
        try:
            while pending := [future for future in futures if not future.done()]:
                progress(sum(fractions) / len(items), f"{noun} {len(items) - len(pending) + 1} of {len(items)}")
                for future in wait(futures, _PROGRESS_INTERVAL_S, FIRST_EXCEPTION).done:
                    future.result()
        finally:
            is_stopped.set()
    return [future.result() for future in futures]
