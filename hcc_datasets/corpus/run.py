"""Run `hcc clean` from start to end: open the source, set up the output folder, clean the shards and report."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.folder import DROPPED, Folder
from hcc_datasets.corpus.manifest import CUTTER, MANIFEST, Manifest, Settings
from hcc_datasets.corpus.publishing import Destination
from hcc_datasets.corpus.shards import Worker, clean_shards
from hcc_datasets.errors import HCCError
from hcc_datasets.outputs import check_output
from hcc_datasets.sources.finding import Source
from hcc_datasets.sources.reading import Corpus

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Job:
    """One `hcc clean` command. `settings` decide what the output holds, and the other fields how it is made."""

    source: Source
    output: Path
    settings: Settings
    cutter: str | None = None
    hardware: Mapping[str, Any] = field(default_factory=dict)
    """The cutter's `device` and `token_budget`."""
    streaming: bool = False
    earlier: Folder | None = None
    """A finished run whose probabilities are reused."""
    push_to_hub: str | None = None
    private: bool = False
    worker: Worker = field(default_factory=Worker)
    say: Callable[[str], None] = print

    def run(self) -> None:
        check_output(self.output, marker=MANIFEST, sources=self.source.paths)
        cleaner = self._make_cleaner()
        destination = (
            Destination.open(self.push_to_hub, self.source, private=self.private) if self.push_to_hub else None
        )
        corpus, cleaner, manifest = self._open_source(cleaner)
        if destination:
            destination.check(corpus.schema, list(corpus.sizes))
        with _explain_full_disk(self.output):
            folder = Folder.claim(self.output, manifest, cleaner.cutter.model)
            # The last rank to finish reports and pushes. If the run had already finished, rank 0 does so.
            finished = folder if folder.is_finished and self.worker.rank == 0 else None
            if done := sum(map(folder.has, folder.shards)):
                self.say(f"{done:,} of {len(folder.shards):,} shards are done already.")
            clean_shards(corpus, cleaner, folder, self.worker, self.earlier)
            finished = finished or folder.finish()
        if not finished:
            rank, world_size = self.worker.rank, self.worker.world_size
            self.say(f"Rank {rank} of {world_size} is done. The last rank to finish completes the folder.")
            return
        self._report(finished)
        if destination:
            self.say(f"Pushed to {destination.push(finished)}.")

    def _make_cleaner(self) -> Cleaner:
        model = self.cutter or (self.earlier.path / CUTTER if self.earlier else None)
        return Cleaner(model, **self.settings.for_cleaner(), **self.hardware)

    def _open_source(self, cleaner: Cleaner) -> tuple[Corpus, Cleaner, Manifest]:
        """Scan the source, detect its layout and build the manifest. Nothing is written to the output yet."""
        is_read_remotely = self.streaming or self.settings.limit
        corpus = Corpus.scan(self.source if is_read_remotely else self.source.downloaded(), self.settings.limit)
        sample = corpus.sample()
        cleaner = cleaner.fitted(sample)
        name = self.cutter or (self.earlier.manifest.cutter["name"] if self.earlier else None)
        notes = [*corpus.notes, *cleaner.warnings_about(sample)]
        manifest = Manifest.of(corpus, self.settings, cleaner.cutter, name, notes)
        if self.earlier:
            self.earlier.check_reuse(manifest)
        if self.worker.rank == 0:
            sizes = ", ".join(f"{rows:,} rows in {split}" for split, rows in corpus.sizes.items())
            self.say(f"Found {sizes}, with {cleaner.describe(sample)}.")
            self._warn(notes)
        return corpus, cleaner, manifest

    def _report(self, folder: Folder) -> None:
        tally = folder.tally()
        self.say(tally.summary(folder.manifest.measured_risks))
        self._warn(tally.warnings())
        if tally.rows["dropped"]:
            self.say(f"The dropped rows are in {self.output / DROPPED}, unchanged.")
        if not folder.kept_splits:
            raise HCCError(
                "Every row was dropped, so no corpus is left. Try --answer-first excise, in another --output."
            )
        self.say(f"Open it with load_dataset({str(self.output)!r}).")

    def _warn(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.say(f"Warning: {note}")


@contextmanager
def _explain_full_disk(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise HCCError(
            f"There is no room to write to {output} ({error.strerror}). Free some space and run the same command "
            "again: it resumes from the finished shards."
        ) from None
