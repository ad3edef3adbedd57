"""Run `hcc clean` from start to end: open the source, set up the output folder, clean the shards and report."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.folder import EARLIER_CARDS, Folder, check_loadable
from hcc_datasets.corpus.manifest import CUTTER, MANIFEST, Manifest, Settings
from hcc_datasets.corpus.own_risk import checked_for, scope_of
from hcc_datasets.corpus.records import unmatched_corrections
from hcc_datasets.corpus.shard_files import DROPPED
from hcc_datasets.corpus.shards import Worker, clean_shards
from hcc_datasets.corpus.unsure import (
    Doubt,
    ask_editor,
    copy_answers,
    has_answers,
    has_failed_requests,
    labels_digest,
    least_sure,
)
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.editor import UNLABELLED, Editor
from hcc_datasets.labelling.labels import EDITOR_FOLDER
from hcc_datasets.labelling.server import ServerUnusable
from hcc_datasets.layouts.detection import check_readable
from hcc_datasets.outputs import check_output
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.sources.source import Source
from hcc_datasets.sources.storable import check_types_load

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOADERS = ("json", "csv", "parquet", "arrow", "text", "xml", "pandas", "eval")
_UNREADABLE_ANSWERS = (
    "Some answers held no valid sentence numbers. They are asked for again if you change --request, for example to "
    "reasoning_effort=high."
)
_EDITOR_LEFT_OUT = (
    "The run that is reused had an editor, and this one has none, so the cutter decides every row. To keep the "
    "editor's cuts, give the same --server and --model, or that run's folder as --corrections."
)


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
    visibility: str | None = None
    """Either "private" or "public". By default the repository is private if the source is private or gated."""
    worker: Worker = field(default_factory=Worker)
    say: Callable[[str], None] = print
    editor: Editor | None = None
    estimate_only: bool = False
    """Stop after saying how many tokens the editor would read."""
    own_risk: Mapping[str, Any] | None = None
    """What an audit measured on this corpus, where `settings.risk` is the setting that it found."""

    def run(self) -> None:
        check_output(self.output, marker=MANIFEST, sources=self.source.paths)
        check_loadable(self.output)
        cleaner = self._make_cleaner()
        destination = None
        if self.push_to_hub and not self.estimate_only:
            from hcc_datasets.corpus.publishing import Destination

            destination = Destination.open(self.push_to_hub, self.source, self.visibility)
        corpus, cleaner, manifest = self._open_source(cleaner)
        if self.estimate_only:
            self._unsure(corpus, cleaner)
            return
        if destination:
            destination.check(corpus.schema, list(corpus.sizes))
            self._warn(destination.warnings)
        with _explain_full_disk(self.output):
            folder = Folder.claim(self.output, manifest)
            finished = self._clean(corpus, cleaner, folder)
        if not finished:
            rank, world_size = self.worker.rank, self.worker.world_size
            self.say(f"Rank {rank} of {world_size} is done. The last rank to finish completes the folder.")
            return
        self._warn(
            unmatched_corrections(cleaner.triage.corrections, (r for each in finished.shards for r in each.records()))
        )
        self._report(finished)
        if destination:
            self.say(f"Pushed to {destination.push(finished)}.")

    def _clean(self, corpus: Corpus, cleaner: Cleaner, folder: Folder) -> Folder | None:
        """Write this process's shards. Return the finished folder if this process is the one to report and push it."""
        folder.check_no_strays()
        if damaged := folder.repair(self.worker.share(folder), corpus, cleaner.cutter.stored):
            self._warn([f"{len(damaged):,} shards, such as {damaged[0].name}, were damaged and are made again."])
        was_finished = folder.is_finished
        if done := sum(shard.exists for shard in folder.shards):
            self.say(f"{done:,} of {len(folder.shards):,} shards are done already.")
        if self.editor and (not was_finished or has_failed_requests(folder.path)):
            before = labels_digest(folder.path)
            cleaner = self._with_editor(self.editor, corpus, cleaner, folder)
            if done and labels_digest(folder.path) != before:
                folder = folder.started_over()
                kept = f" The card as it was is kept as {EARLIER_CARDS}." * any(folder.path.glob(EARLIER_CARDS))
                self.say(f"The editor has decided more traces, so the shards are made again.{kept}")
        clean_shards(corpus, cleaner, folder, self.worker, self.earlier)
        if finished := folder.finish(corpus, cleaner):
            return finished
        # The run had finished before, or another copy of this command has just finished it.
        is_responsible = self.worker.rank == 0 and (was_finished or self.worker.world_size == 1)
        return Folder.open(folder.path) if is_responsible else None

    def _unsure(self, corpus: Corpus, cleaner: Cleaner) -> list[Doubt]:
        doubts, among = least_sure(corpus, cleaner, self.settings, self.worker)
        self.say(
            f"The editor gets {len(doubts):,} of {among:,} traces: about "
            f"{sum(each.prompt_tokens for each in doubts):,} "
            "tokens of prompts. Each answer takes about 20 tokens, and whatever the model spends on thinking."
        )
        if has_answers(self.output) or self._earlier_answers:
            self.say("The answers that are saved already are not asked for again.")
        return doubts

    def _with_editor(self, editor: Editor, corpus: Corpus, cleaner: Cleaner, folder: Folder) -> Cleaner:
        doubts = self._unsure(corpus, cleaner)
        if self._earlier_answers and not has_answers(folder.path):
            copy_answers(self._earlier_answers, folder.path)
        try:
            labels, summary = ask_editor(editor, doubts, corpus, cleaner, folder.path / EDITOR_FOLDER)
        except ServerUnusable:
            # A mistyped --model must not tie the folder to that name.
            if not has_answers(folder.path) and not any(shard.exists for shard in folder.shards):
                folder.discard()
            raise
        self.say(
            f"In this run, the editor read {summary['spent']['prompt_tokens']:,} tokens of prompts and generated "
            f"{summary['spent']['completion_tokens']:,}."
        )
        if undecided := summary["rows"].total() - summary["rows"]["labelled"]:
            causes = " ".join(summary["warnings"] + [_UNREADABLE_ANSWERS] * bool(summary["rows"][UNLABELLED]))
            self._warn(
                [f"The editor gave no cut for {undecided:,} traces, so the cutter decides those. {causes}".strip()]
            )
        return cleaner.with_labels(labels)

    @property
    def _earlier_answers(self) -> Path | None:
        """The folder of the run that is reused, if the same editor answered there."""
        is_same = self.earlier and self.earlier.manifest.options.model == self.settings.model
        return self.earlier.path if self.earlier and is_same and has_answers(self.earlier.path) else None

    def _make_cleaner(self) -> Cleaner:
        model = self.cutter or (self.earlier.path / CUTTER if self.earlier else None)
        return Cleaner(model, **self.settings.for_cleaner(), **self.hardware)

    def _open_source(self, cleaner: Cleaner) -> tuple[Corpus, Cleaner, Manifest]:
        """Scan the source, detect its layout and build the manifest. Nothing is written to the output yet."""
        is_read_remotely = self.streaming or self.settings.limit
        corpus = Corpus.scan(self.source if is_read_remotely else self.source.downloaded(), self.settings.limit)
        check_types_load(corpus.schema)
        sample = corpus.sample()
        cleaner = cleaner.fitted(sample)
        name = self.cutter or (self.earlier.manifest.cutter["name"] if self.earlier else None)
        notes = [*corpus.notes, *cleaner.warnings_about(sample)]
        manifest = Manifest.of(corpus, self.settings, cleaner, name, notes)
        if self.own_risk:
            scope = scope_of(self.source, self.settings.limit, cleaner.cutter)
            manifest = replace(manifest, own_risk=checked_for(self.own_risk, scope, cleaner))
        if self.earlier:
            self.earlier.check_reuse(manifest)
            if self.earlier.manifest.options.model and not (self.editor or self.settings.corrections):
                notes = [*notes, _EDITOR_LEFT_OUT]
        if self.worker.rank == 0:
            sizes = ", ".join(f"{rows:,} rows in {split}" for split, rows in corpus.sizes.items())
            self.say(f"Found {sizes}, with {cleaner.describe(sample)}.")
            self._warn(notes)
        if not cleaner.cutter.runs_in_numpy and self.worker.world_size == 1 and not self.hardware.get("device"):
            import torch

            if torch.cuda.device_count() > 1:
                self.say(
                    "This run uses one GPU. To use all of them, run `accelerate launch -m hcc_datasets clean ...`."
                )
        return corpus, cleaner, manifest

    def _report(self, folder: Folder) -> None:
        tally = folder.tally()
        try:
            check_readable(tally.rows | tally.traces)
        except HCCError:
            folder.discard()
            raise
        self.say(tally.summary(folder.manifest.measured_risks))
        self._warn(tally.warnings())
        if tally.rows["dropped"]:
            self.say(f"The dropped rows are in {self.output / DROPPED}, unchanged.")
        if not folder.kept_splits:
            raise HCCError(
                "Every row was dropped, so no corpus is left. Try again without dropping rows, in another --output."
            )
        # A bare name such as "json" or "text" would be taken for one of the library's own loaders.
        name = f"./{self.output}" if str(self.output) in _LOADERS else str(self.output)
        self.say(f"Open it with load_dataset({name!r}).")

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
