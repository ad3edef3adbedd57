"""The output folder of `hcc clean`: its shards, their records, and the files that mark a run as unfinished."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

import yaml
from filelock import FileLock
from huggingface_hub import DatasetCard

from hcc_datasets.columns.lazy_cutter import LazyCutter
from hcc_datasets.corpus import cards
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.example import find_example
from hcc_datasets.corpus.manifest import CUTTER, MANIFEST, Manifest
from hcc_datasets.corpus.shard_files import DATA, DROPPED, LOCKS, RECORDS, Shard
from hcc_datasets.corpus.tally import Tally
from hcc_datasets.digests import digest_of, file_digest
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.labels import EDITOR_FOLDER
from hcc_datasets.sources.finding import PATTERN_MARKS, UNFINISHED
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.sources.source import is_licence
from hcc_datasets.storage import PARTIAL, write_bytes, write_text
from hcc_datasets.traces.status import Status

PLOT, CARD, EARLIER_CARDS = "lengths.png", "README.md", "README.earlier-*.md"
_PARTS = (DATA, RECORDS, DROPPED)
# Where an edited card waits while damaged shards are made again.
_KEPT_CARD = ".README.md"
_RUN_DIGEST = "hcc-datasets run"
_LOCK = ".lock"
_NOT_DONE = "This run has not finished. Run the same `hcc clean` command again to resume from its finished shards.\n"


@dataclass(frozen=True)
class Folder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "Folder":
        return cls(path, Manifest.read(path))

    @classmethod
    def open_finished(cls, path: Path) -> "Folder":
        folder = cls.open(path)
        if not folder.is_finished or not all(shard.is_whole() for shard in folder.shards):
            raise HCCError(
                f"The run in {path} has not finished or is damaged, so it cannot be reused. Run its command again "
                "first."
            )
        return folder

    def check_reuse(self, manifest: Manifest) -> None:
        """Raise an error unless this folder's stored probabilities belong to the rows and cutter of `manifest`."""
        wanted = manifest.options
        options = replace(
            self.manifest.options,
            question_column=wanted.question_column,
            response_column=wanted.response_column,
            reasoning_column=wanted.reasoning_column,
            limit=wanted.limit,
            shard_size=wanted.shard_size,
        )
        if differences := self.manifest.differences(
            replace(manifest, options=options, corrections_digest=self.manifest.corrections_digest)
        ):
            raise HCCError(f"{self.path} was made with {'; '.join(differences)}. Give those, or leave --reuse out.")

    @classmethod
    def claim(cls, path: Path, manifest: Manifest) -> "Folder":
        """Start a run in `path`, or join the same run there."""
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / _LOCK):
            if not (path / MANIFEST).exists():
                manifest.write(path)
            folder = cls.open(path)
        if differences := folder.manifest.differences(manifest):
            raise HCCError(
                f"{path} holds a run with {'; '.join(differences)}. "
                "Give the same settings to resume it, or another --output."
            )
        return folder

    def repair(self, shards: Iterable[Shard], corpus: Corpus, cutter: LazyCutter) -> list[Shard]:
        """Restore the folder's small files, and delete and return those of `shards` that are damaged."""
        damaged = []
        for shard in (shard for shard in shards if shard.exists and not shard.is_whole(corpus.schema)):
            with shard.lock():
                if shard.exists and not shard.is_whole(corpus.schema):
                    shard.delete()
                    damaged.append(shard)
        with FileLock(self.path / _LOCK):
            # A copy of the cutter keeps the run usable after the shipped one changes.
            cutter.save(self.path / CUTTER)
            for file in corpus.source.licence_files:
                if not (self.path / file.name).exists():
                    write_bytes(self.path / file.name, file.read_bytes())
            if (current := Folder.open(self.path)).is_finished:
                current._write_card()
            else:
                current._mark_unfinished()
        return damaged

    @cached_property
    def shards(self) -> list[Shard]:
        size, found = self.manifest.options.shard_size, []
        for split, rows in self.manifest.source["splits"].items():
            starts = range(0, rows, size)
            digits = max(5, len(str(len(starts))))
            for index, start in enumerate(starts):
                name = f"{split}-{index:0{digits}}-of-{len(starts):0{digits}}.parquet"
                found.append(Shard(self.path, split, name, range(start, min(start + size, rows))))
        return found

    @property
    def is_finished(self) -> bool:
        is_marked = self.manifest.totals is not None and not (self.path / UNFINISHED).exists()
        return is_marked and all(shard.exists for shard in self.shards)

    def tally(self, *splits: str) -> Tally:
        """Return the totals of a finished run over `splits`, or over all splits by default."""
        totals = self.manifest.totals or {}
        return sum((Tally.from_dict(totals[split]) for split in splits or totals), Tally())

    @property
    def kept_splits(self) -> list[str]:
        """Return the splits of a finished run that still have rows, since `load_dataset` fails on an empty split."""
        return [
            split for split in self.manifest.source["splits"] if set(self.tally(split).rows) != {Status.DROPPED.value}
        ]

    def finish(self, corpus: Corpus, cleaner: Cleaner) -> "Folder | None":
        """Write the totals and the card once every shard is done, and return the finished folder.

        Return None if shards are missing or the run has already finished, so that only one process gets the folder.
        """
        with FileLock(self.path / _LOCK):
            if Folder.open(self.path).is_finished or not all(shard.exists for shard in self.shards):
                return None
            tallies = {split: Tally() for split in self.manifest.source["splits"]}
            for shard in self.shards:
                shard.upgrade_records()
                tallies[shard.split] += Tally.of(shard.records())
            totals = {split: tally.to_dict() for split, tally in tallies.items()}
            # Anyone can read the card of a gated corpus, so it must not quote a row.
            example = (
                None if corpus.source.gate else self.manifest.example or find_example(self.shards, corpus, cleaner)
            )
            finished = Folder(self.path, replace(self.manifest, totals=totals, example=example))
            finished.manifest.write(self.path)
            (self.path / CARD).unlink(missing_ok=True)
            finished._write_card()
            # No process is writing now, since it would be writing a shard that does not exist yet.
            shutil.rmtree(self.path / LOCKS, ignore_errors=True)
            for partial in self.path.rglob(f".*{PARTIAL}"):
                partial.unlink(missing_ok=True)
            (self.path / UNFINISHED).unlink(missing_ok=True)
        return finished

    def check_no_strays(self) -> None:
        """Refuse a file that `load_dataset` would take for a shard, such as the copy that a sync tool leaves."""
        patterns = (f"{part}/{split}-*.parquet" for part in _PARTS for split in self.manifest.source["splits"])
        names = {shard.name for shard in self.shards}
        if strays := [path for pattern in patterns for path in self.path.glob(pattern) if path.name not in names]:
            raise HCCError(
                f"{strays[0]} is no shard of this run, and load_dataset would add its rows to the corpus. Move it "
                "away, and run the same command again."
            )

    def started_over(self) -> "Folder":
        """Delete the shards and what was computed from them, and return the unfinished folder.

        The card's figures no longer hold. It is set aside and not deleted, since it may have been edited.
        """
        fresh = Folder(self.path, replace(self.manifest, totals=None, example=None))
        with FileLock(self.path / _LOCK):
            card = self.path / (CARD if self.is_finished else _KEPT_CARD)
            if card.exists():
                names = (self.path / EARLIER_CARDS.replace("*", str(number)) for number in count(1))
                card.replace(next(name for name in names if not name.exists()))
            fresh._mark_unfinished()
            fresh.manifest.write(self.path)
            (self.path / PLOT).unlink(missing_ok=True)
            for shard in self.shards:
                shard.delete()
        return fresh

    def discard(self) -> None:
        """Delete what the run wrote, so that the folder can take a run with other settings."""
        with FileLock(self.path / _LOCK):
            for part in (*_PARTS, CUTTER, EDITOR_FOLDER):
                shutil.rmtree(self.path / part, ignore_errors=True)
            for name in (PLOT, CARD, MANIFEST, UNFINISHED, *filter(is_licence, os.listdir(self.path))):
                (self.path / name).unlink(missing_ok=True)

    def _mark_unfinished(self) -> None:
        if self.manifest.totals and (self.path / CARD).exists() and not (self.path / UNFINISHED).exists():
            (self.path / CARD).replace(self.path / _KEPT_CARD)
        write_text(self.path / UNFINISHED, _NOT_DONE)
        # Stop `load_dataset` from loading a partial corpus: point it at a missing file whose name explains why.
        missing = {"train": "UNFINISHED-run-the-same-hcc-clean-command-again.parquet"}
        write_text(self.path / CARD, cards.card_text(_NOT_DONE, configs=[cards.config_entry("default", missing)]))

    def _write_card(self) -> None:
        """Write the card and its plot, where they are missing.

        Of an existing card, only `configs` is brought up to date.
        """
        splits, tally = list(self.manifest.source["splits"]), self.tally()
        if not (self.path / PLOT).exists():
            write_bytes(self.path / PLOT, cards.length_plot(tally))
        if (self.path / _KEPT_CARD).exists():
            (self.path / _KEPT_CARD).replace(self.path / CARD)
        configs = self._configs()
        try:
            card = DatasetCard((self.path / CARD).read_text(encoding="utf-8-sig"))
            if any(entry.get("description") == configs[0]["description"] for entry in card.data["configs"]):
                return
            card.data["configs"] = configs
            write_text(self.path / CARD, str(card))
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError):
            text = cards.section(
                self.manifest, splits, tally, title=", ".join(splits), plot=PLOT, records=f"{RECORDS}/"
            )
            licence = self.manifest.source["licence"]
            write_text(self.path / CARD, cards.card_text(text, configs=configs, tags=cards.TAGS, **licence))

    def _configs(self) -> list[dict[str, object]]:
        """`load_dataset` keys its cache on the folder's name and these entries, so they carry a digest of the run."""
        splits = list(self.manifest.source["splits"])
        files = (file_digest(shard.path(RECORDS)) for shard in self.shards)
        digest = digest_of([file_digest(self.path / MANIFEST), *files])
        with_drops = [split for split in splits if self.tally(split).rows[Status.DROPPED.value]]
        parts = (("default", DATA, self.kept_splits), (RECORDS, RECORDS, splits), (DROPPED, DROPPED, with_drops))
        return [
            cards.config_entry(name, {split: f"{part}/{split}-*.parquet" for split in names})
            | {"description": f"{_RUN_DIGEST} {digest}"}
            for name, part, names in parts
            if names
        ]


def check_loadable(output: Path) -> None:
    """Refuse a path that `load_dataset` would not read as a folder."""
    if any(mark in str(output.resolve()) for mark in PATTERN_MARKS) or output.name.endswith(".py"):
        raise HCCError(
            f"load_dataset could not open {output.resolve()}, since it reads a path with {' '.join(PATTERN_MARKS)} as "
            "a pattern and one that ends in .py as a script. Give another --output."
        )
