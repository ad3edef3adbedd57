"""Clean batches of rows on several cores, and hand the results back in order."""

import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, Future
from itertools import chain, islice, starmap
from typing import Any

from loky import ProcessPoolExecutor

from hcc_datasets.columns.workers import usable_cores
from hcc_datasets.errors import HCCError

# Workers take a second or two to start, which a corpus of fewer batches than this does not repay.
_FEWEST_BATCHES = 4
# One process reads and writes for all workers, and keeps about this many busy.
MOST_PROCESSES = 24
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
_work: Callable[..., Any]


def in_order(
    work: Callable[..., Any], tasks: Iterator[tuple[Any, ...]], processes: int | None
) -> Generator[Any, None, None]:
    """Yield `work(*task)` for each task. By default there is a process for each core, if the work is worth it.

    Only a few tasks are under way at any time, so memory does not grow with their number.
    """
    first = list(islice(tasks, _FEWEST_BATCHES))
    if processes is None:
        processes = min(usable_cores(), MOST_PROCESSES) if len(first) == _FEWEST_BATCHES else 1
    tasks = chain(_emptied(first), tasks)
    if processes == 1:
        yield from starmap(work, tasks)
        return
    pool = ProcessPoolExecutor(
        processes, initializer=_start, initargs=(pickle.dumps(work), os.getpid()), env=_ONE_THREAD
    )
    waiting: deque[Future[Any]] = deque()
    try:
        for task in tasks:
            waiting.append(pool.submit(_run, *task))
            if len(waiting) > 2 * processes:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor:
        raise HCCError(
            "A worker process was killed, most likely for lack of memory. Run the same command again with a lower "
            "--num-proc: it resumes from the finished shards."
        ) from None
    finally:
        pool.shutdown(kill_workers=bool(waiting))


def _emptied(items: list[Any]) -> Iterator[Any]:
    while items:
        yield items.pop(0)


def _start(work: bytes, parent: int) -> None:
    global _work
    # Ctrl-C is the parent's to handle. If the parent is killed, nobody else would end this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    _work = pickle.loads(work)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent or os.name == "nt":
        time.sleep(1)
    os._exit(1)


def _run(*task: Any) -> Any:
    return _work(*task)
