"""`hcc clean` from start to end: every check first, then the shards, the totals and the push."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import hcc_datasets
from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.columns.loading import PRESETS, digest, load_cutter
from hcc_datasets.columns.measured_risk import measured_risks
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.folder import CUTTER, DROPPED, Folder, check_output
from hcc_datasets.corpus.manifest import Manifest, Options
from hcc_datasets.corpus.publishing import Destination
from hcc_datasets.corpus.reading import Corpus
from hcc_datasets.corpus.shards import Worker, clean_shards
from hcc_datasets.corpus.sources import Source
from hcc_datasets.errors import HCCError
from hcc_datasets.names import public_name


@dataclass(frozen=True)
class Job:
    source: Source
    output: Path
    options: Options
    cutter: HCCCutter
    cutter_name: str | None = None
    streaming: bool = False
    earlier: Folder | None = None
    push_to_hub: str | None = None
    private: bool = False
    worker: Worker = field(default_factory=Worker)


def open_earlier(path: Path) -> tuple[Folder, Path]:
    """The run that `--reuse` names, and the cutter that made it."""
    folder = Folder.open(path)
    if not folder.is_finished:
        raise HCCError(f"The run in {path} has not finished, so it cannot be reused. Run its command again first.")
    return folder, path / CUTTER


def run(job: Job, say: Callable[[str], None]) -> None:
    options = job.options
    check_output(job.output, job.source.paths)
    names = ("only", "programming", "answer_first", "answer_first_rule", "only_correct", "gold_column", "tokenizer")
    cleaner = Cleaner(job.cutter, **{name: getattr(options, name) for name in names})
    destination = Destination.open(job.push_to_hub, job.source, private=job.private) if job.push_to_hub else None

    source = job.source if job.streaming or options.limit else job.source.downloaded()
    corpus = Corpus.scan(source, options.limit)
    sample = corpus.sample()
    cleaner = cleaner.fitted(sample)
    manifest = _manifest(job, corpus, [*corpus.notes, *cleaner.warnings_about(sample)])
    if job.earlier:
        _check_reuse(job.earlier, manifest)
    if destination:
        destination.check(corpus.schema, list(corpus.sizes))
    if job.worker.rank == 0:
        sizes = ", ".join(f"{rows:,} rows in {split}" for split, rows in corpus.sizes.items())
        say(f"Found {sizes}, with {cleaner.describe(sample)}.")
        for note in manifest.notes:
            say(f"Warning: {note}")
    del sample

    try:
        folder = Folder.claim(job.output, manifest, job.cutter.model)
        # Of several ranks the last to finish reports and pushes, and of a run that had finished already, the first.
        finished = folder if folder.is_finished and job.worker.rank == 0 else None
        if done := sum(map(folder.has, folder.shards)):
            say(f"{done:,} of {len(folder.shards):,} shards are done already.")
        clean_shards(corpus, cleaner, folder, job.worker, job.earlier)
        finished = finished or folder.finish()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise HCCError(
            f"There is no room to write to {job.output} ({error.strerror}). Free some, and run the same command "
            "again: it goes on from the finished shards."
        ) from None
    if not finished:
        say(f"Rank {job.worker.rank} of {job.worker.world_size} is done. The last rank to finish completes the folder.")
        return
    say(finished.tally().summary(manifest.measured_risks))
    for note in finished.tally().warnings():
        say(f"Warning: {note}")
    if finished.tally().rows["dropped"]:
        say(f"The dropped rows are in {job.output / DROPPED}, unchanged.")
    if not finished.kept_splits:
        raise HCCError("Every row was dropped, so no corpus is left. Try --answer-first excise, in another --output.")
    say(f"Open it with load_dataset({str(job.output)!r}).")
    if destination:
        say(f"Pushed to {destination.push(finished)}.")


def _manifest(job: Job, corpus: Corpus, notes: list[str]) -> Manifest:
    source = {name: getattr(corpus.source, name) for name in ("names", "config", "commit", "licence")}
    return Manifest(
        source={**source, "digest": corpus.digest(), "splits": corpus.sizes},
        cutter=_cutter_of(job),
        options=replace(job.options, tokenizer=public_name(job.options.tokenizer), only=sorted(job.options.only)),
        package_version=hcc_datasets.__version__,
        notes=notes,
        measured_risks=measured_risks(job.cutter),
    )


def _cutter_of(job: Job) -> dict[str, str | None]:
    """An older release's cutter, or a folder called as a preset is, goes by the output's own copy of it."""
    name, found = public_name(job.cutter_name), digest(job.cutter.model)
    is_another = name in (None, *PRESETS) and found != digest(load_cutter(name))
    return {"name": f"./{CUTTER}" if is_another else name, "digest": found}


def _check_reuse(earlier: Folder, manifest: Manifest) -> None:
    """Other options are free to change. These decide which probabilities belong to which rows."""
    names = ("question_column", "response_column", "reasoning_column", "limit", "shard_size")
    options = replace(earlier.manifest.options, **{name: getattr(manifest.options, name) for name in names})
    if differences := earlier.manifest.differences(replace(manifest, options=options)):
        raise HCCError(f"{earlier.path} was made with {'; '.join(differences)}. Give those, or leave --reuse out.")
