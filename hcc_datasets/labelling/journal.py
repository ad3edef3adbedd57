"""Save each result of a long job as it arrives, so that the same command resumes after an interruption."""

import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from queue import Queue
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

    def forget(self, key: str) -> None:
        """Have `fill` run this job again. Of two lines with one key, the later counts."""
        del self._offsets[key]

    def fill(
        self,
        jobs: Iterable[tuple[str, Callable[[], Entry]]],
        *,
        total: int,
        concurrency: int,
        label: str,
        may_fail: bool = False,
    ) -> Counter[str]:
        """Run the jobs that have no entry yet, and return why some failed. Those are left for the next run.

        If the first requests all fail, that is an error or, with `may_fail`, the end of asking. After Ctrl-C no new
        job starts, and the answers that are on their way are saved.
        """
        failures: Counter[str] = Counter()
        started: set[str] = set()
        with tqdm(desc=label, total=total, smoothing=0) as progress:

            def missing() -> Iterator[tuple[str, Callable[[], Entry]]]:
                for key, job in jobs:
                    if key in self or key in started:
                        progress.update()
                    else:
                        started.add(key)
                        yield key, job

            for key, outcome in _as_done(missing(), concurrency):
                progress.update()
                if not isinstance(outcome, RequestFailed):
                    self.add(key, outcome)
                    continue
                failures[str(outcome)] += 1
                if not self._offsets and failures.total() >= _HOPELESS:
                    break
        if failures and not self._offsets and not may_fail:
            raise HCCError(
                f"Every request has failed ({failures.most_common(1)[0][0]}). Check the server, and that --max-tokens "
                "is enough and fits its model's context. --request FIELD=null leaves out a field that it refuses."
            )
        return failures


def _as_done(
    jobs: Iterator[tuple[str, Callable[[], Entry]]], concurrency: int
) -> Iterator[tuple[str, Entry | RequestFailed]]:
    """Yield each job's outcome as it comes. What stops the run is raised once the jobs under way are yielded.

    Those are paid for already. A second Ctrl-C abandons them, which is why they run in daemon threads.
    """
    done: Queue[tuple[str, Entry | BaseException]] = Queue()
    running = 0
    stop: BaseException | None = None

    def run(key: str, job: Callable[[], Entry]) -> None:
        try:
            done.put((key, job()))
        except BaseException as error:
            done.put((key, error))

    while True:
        try:
            for job in islice(jobs, 0 if stop else concurrency - running):
                threading.Thread(target=run, args=job, daemon=True).start()
                running += 1
            if not running:
                break
            key, outcome = done.get()
        except KeyboardInterrupt as interrupt:
            if isinstance(stop, KeyboardInterrupt):
                raise
            print(
                f"Saving the {running} answers that are on their way. Press Ctrl-C again to drop them.", file=sys.stderr
            )
            stop = interrupt
            continue
        running -= 1
        if isinstance(outcome, dict | RequestFailed):
            yield key, outcome
        else:
            stop = stop or outcome
    if stop:
        raise stop
