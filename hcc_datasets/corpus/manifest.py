"""`manifest.json`: what an output folder was made from, and with which settings."""

import json
import shlex
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import hcc_datasets
from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.columns.lazy_cutter import PRESETS, LazyCutter
from hcc_datasets.columns.measured_risk import measured_risks
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.names import public_name
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.storage import write_json
from hcc_datasets.torchless import decisions

# Format 1 lacks the answer-first options and records, format 2 the risk groups, and format 3 the checksums and what
# concerns a student's context, corrections and the editor. Missing fields get defaults.
FORMAT_VERSION = 4
_NOT_FOR_THE_CLEANER = ("limit", "shard_size", "model", "editor_share", "editor_passed_over")
MANIFEST, CUTTER = "manifest.json", "cutter"


@dataclass(frozen=True)
class Settings:
    """The options that affect the output, apart from the source and the cutter. Each is named after its flag."""

    risk: float | None = decisions.DEFAULT_RISK
    """None, here and in `decision`, means the cutter's own default. A manifest stores the value that was used."""
    keep_check: bool = False
    decision: str | None = "risk"
    dtype: str | None = None
    question_column: str | None = None
    response_column: list[str] = field(default_factory=list)
    reasoning_column: str | None = None
    only: list[str] = field(default_factory=list)
    programming: bool = False
    answer_first: str = "keep"
    answer_first_rule: str = "given"
    only_correct: bool = False
    gold_column: str | None = None
    tokenizer: str | None = None
    max_length: int | None = None
    drop_too_long: bool = False
    corrections: str | None = None
    model: str | None = None
    """The editor's name on its server."""
    editor_share: float | None = None
    editor_passed_over: bool = False
    limit: int | None = None
    shard_size: int = 1000

    def for_cleaner(self) -> dict[str, Any]:
        """Return the settings that `Cleaner` takes, which is all but those about reading, sharding and the editor."""
        return {name: value for name, value in asdict(self).items() if name not in _NOT_FOR_THE_CLEANER}


@dataclass(frozen=True)
class Manifest:
    source: dict[str, Any]
    """`names`, `config`, `commit`, `licence`, `private`, `digest`, and `splits`, which gives each split's rows."""
    cutter: dict[str, Any]
    """`name`, which is null for the cutter shipped with the package, and `digest`."""
    options: Settings
    package_version: str
    notes: list[str] = field(default_factory=list)
    totals: dict[str, Any] | None = None
    """The totals of each split. It is null until the run has finished."""
    measured_risks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each kind of trace, the number of `labelled` traces and how many of them this risk setting cuts too early."""
    corrections_digest: str | None = None
    own_risk: dict[str, Any] | None = None
    """The risk that an audit measured on labels of this corpus, if the run took its setting from there."""
    example: dict[str, str] | None = None
    """For the card, an excerpt of one row that was cut. It is null until the run has finished."""

    @classmethod
    def of(
        cls, corpus: Corpus, settings: Settings, cleaner: Cleaner, cutter_name: str | None, notes: list[str]
    ) -> "Manifest":
        source, cutter, labels = corpus.source, cleaner.cutter, cleaner.triage.corrections
        return cls(
            source={
                "names": source.names,
                "config": source.config,
                "commit": source.commit,
                "licence": source.licence,
                "private": source.is_private,
                "digest": corpus.digest(),
                "splits": corpus.sizes,
            },
            cutter=_describe_cutter(cutter, cutter_name),
            options=replace(
                settings,
                risk=cutter.risk,
                decision=cutter.decision,
                tokenizer=public_name(settings.tokenizer),
                corrections=public_name(settings.corrections),
                only=sorted(settings.only),
            ),
            package_version=hcc_datasets.__version__,
            notes=notes,
            measured_risks=measured_risks(cutter),
            corrections_digest=digest_of(f"{key} {labels[key].kept}" for key in sorted(labels)) if labels else None,
        )

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            if (version := stored.pop("hcc_format_version")) > FORMAT_VERSION:
                raise HCCError(f"{folder} is in format {version}, which this hcc-datasets does not know. Upgrade it.")
            return cls(**{**stored, "options": Settings(**stored["options"])})
        except HCCError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise HCCError(
                f"{folder} is not an output of `hcc clean`: it has no readable {MANIFEST}. Give another folder."
            ) from None

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"hcc_format_version": FORMAT_VERSION, **asdict(self)})

    def differences(self, other: "Manifest") -> list[str]:
        """Return a phrase for each difference that would make `other` produce a different output."""
        found = [
            f"{_flag(name)} {old!r} and not {new!r}"
            for name, old in asdict(self.options).items()
            if old != (new := getattr(other.options, name))
        ]
        if self.source["digest"] != other.source["digest"] and self.options.limit == other.options.limit:
            commit = f", --revision {self.source['commit']}" if self.source["commit"] else ""
            rows = ", ".join(f"{count:,} rows in {split}" for split, count in self.source["splits"].items())
            found.append(f"another source ({' '.join(self.source['names'])}{commit}, as it was then: {rows})")
        if self.cutter["digest"] != other.cutter["digest"]:
            found.append("another cutter (the folder keeps a copy of it, in cutter/)")
        if (
            self.corrections_digest != other.corrections_digest
            and self.options.corrections == other.options.corrections
        ):
            found.append("other corrections (the file has changed since)")
        return found

    def command(self, splits: list[str]) -> str:
        words = ["hcc", "clean", *self.source["names"], "--output", "cleaned"]
        chosen = {"config": self.source["config"], "revision": self.source["commit"]}
        chosen |= {"split": splits if splits != ["train"] or self.source["commit"] else None}
        chosen |= {"cutter": self.cutter["name"]}
        chosen |= {"risk": self.options.risk if self.options.decision == "risk" else None}
        defaults = asdict(replace(Settings(), risk=self.options.risk))
        chosen |= {name: value for name, value in asdict(self.options).items() if value != defaults[name]}
        chosen |= {"server": "URL" if self.options.model else None}
        return shlex.join(words + as_flags(chosen))


def _describe_cutter(cutter: HCCCutter, name: str | None) -> dict[str, Any]:
    """Return the cutter's name and digest.

    If the name now loads different weights, as an earlier release's default does, name the folder's own copy instead.
    """
    name, found = public_name(name), cutter.stored.digest()
    is_another = name in (None, *PRESETS) and found != LazyCutter(name).digest()
    adapted = {"adapted": True} if cutter.is_adapted else {}
    return {"name": f"./{CUTTER}" if is_another else name, "digest": found, **adapted}


def as_flags(options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        for each in filter(None, value if isinstance(value, list) else [value]):
            words += [_flag(name)] if each is True else [_flag(name), str(each)]
    return words


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
