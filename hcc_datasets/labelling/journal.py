"""Save each result of a long job as it arrives, so that the same command resumes after an interruption."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from datasets.utils import tqdm
from filelock import FileLock, Timeout

from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.server import RequestFailed
from hcc_datasets.outputs import RUN, claim

# Give up after this many failed requests if none has succeeded yet.
_HOPELESS = 16

Entry = dict[str, Any]
SAMPLES = "samples.jsonl"


class Journal:
    """An append-only JSON Lines file of entries, looked up by `id`. Only their file offsets are kept in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offsets = file, {}
        file.seek(0)
        while (line := file.readline()).endswith(b"\n"):
            try:
                self._offsets[json.loads(line)["id"]] = file.tell() - len(line)
            except (ValueError, KeyError, TypeError):
                raise HCCError(f"Line {len(self._offsets) + 1} of {file.name} is damaged. Delete that line.") from None
        # A killed run can leave its last line half written.
        file.truncate(file.tell() - len(line))

    @classmethod
    @contextmanager
    def open(cls, folder: Path, command: str, settings: Mapping[str, Any]) -> Iterator["Journal"]:
        """Lock `folder` and open its journal. Refuse a folder that holds results made with other settings."""
        if not (folder / RUN).exists():
            claim(folder, command, settings)
        try:
            with FileLock(folder / ".lock", timeout=0):
                # Check again under the lock: until the first result is written, another run may replace the settings.
                claim(folder, command, settings)
                with (folder / SAMPLES).open("a+b") as file:
                    yield cls(file)
        except Timeout:
            raise HCCError(f"Another run is writing to {folder}. Wait for it, or give another --output.") from None

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __getitem__(self, key: str) -> Entry:
        """Return the entry for `key`, or an empty dict if there is none."""
        if key not in self:
            return {}
        self._file.seek(self._offsets[key])
        return json.loads(self._file.readline())

    def add(self, key: str, entry: Entry) -> None:
        self._offsets[key] = self._file.seek(0, 2)
        self._file.write(json.dumps({"id": key, **entry}).encode() + b"\n")
        self._file.flush()

    def fill(self, jobs: Mapping[str, Callable[[], Entry]], *, concurrency: int, label: str) -> Counter[str]:
        """Run the jobs that have no entry yet, and return the number of failures by cause.

        A failed job gets no entry, so the next run tries it again.
        """
        left = [key for key in jobs if key not in self]
        failures: Counter[str] = Counter()
        results = _as_done(((key, jobs[key]) for key in left), concurrency)
        progress = tqdm(results, desc=label, total=len(jobs), initial=len(jobs) - len(left), smoothing=0)
        for key, future in progress:
            try:
                self.add(key, future.result())
            except RequestFailed as failure:
                failures[str(failure)] += 1
                if not self._offsets and failures.total() >= min(_HOPELESS, len(left)):
                    raise HCCError(
                        f"Every request has failed ({failure}). Check the server, and that --max-tokens is enough "
                        "and fits its model's context."
                    ) from None
        return failures


def _as_done(jobs: Iterable[tuple[str, Callable[[], Entry]]], concurrency: int) -> Iterator[tuple[str, Future[Entry]]]:
    """Run up to `concurrency` jobs at a time, and yield each job's key and future as it finishes."""
    pool, waiting = ThreadPoolExecutor(concurrency), iter(jobs)
    running: dict[Future[Entry], str] = {}
    try:
        while True:
            running |= {pool.submit(job): key for key, job in islice(waiting, concurrency - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
