"""A source: its files by split, and what its card says about its licence and terms."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import yaml
from huggingface_hub import DatasetCard, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HTTPError

from hcc_datasets.errors import HCCError
from hcc_datasets.sources.files import FORMATS, DataFile

KINDS = f"{', '.join(FORMATS)}, each also as .gz, .bz2, .xz or .zst"
_LICENCE_KEYS = ("license", "license_name", "license_link")
GATE = "extra_gated_"
# "LICENSE", "LICENCE.md", "LICENSE-DATA.txt", "NOTICE"
_LICENCE_FILE = re.compile(r"(?:licen[cs]e|copying|notice|terms)[\w-]*(?:\.(?:md|txt|rst|pdf))?", re.I)


@dataclass(frozen=True)
class Source:
    names: list[str]
    """Names that are safe to publish: a Hub name, or local names without their folders."""
    splits: dict[str, list[DataFile]]
    config: str | None = None
    commit: str | None = None
    """The commit to read if the dataset is on the Hub, and None for a local source."""
    licence: dict[str, Any] = field(default_factory=dict)
    """The card's fields on the licence, and on the terms that users of a gated dataset agree to."""
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    licence_files: list[DataFile] = field(default_factory=list)
    is_private: bool = False
    gate: str | None = None
    """For a gated dataset, how requests for access are approved: "auto" or "manual"."""

    def downloaded(self) -> "Source":
        """Download a Hub source to the Hugging Face cache, and return a source that reads the local files."""
        if not self.commit:
            return self

        def fetch(file: DataFile) -> DataFile:
            if not file.is_remote:
                return file
            try:
                path = hf_hub_download(self.names[0], file.name, repo_type="dataset", revision=self.commit)
            except HTTPError as error:
                raise HCCError(
                    f"{file.name} could not be downloaded ({type(error).__name__}). Check the connection and your "
                    "access to the dataset, and run the same command again."
                ) from None
            return DataFile(path, file.name)

        splits = {split: list(map(fetch, files)) for split, files in self.splits.items()}
        return replace(self, splits=splits, licence_files=list(map(fetch, self.licence_files)))

    def is_at_hand(self) -> bool:
        """Whether every file is local or already in the Hugging Face cache."""
        remote = (file for files in self.splits.values() for file in files if file.is_remote)
        cached = partial(try_to_load_from_cache, self.names[0], repo_type="dataset", revision=self.commit)
        return all(isinstance(cached(file.name), str) for file in remote)


def data_files(path: str, config: str | None, commit: str | None) -> dict[str, list[str]]:
    """Return the files of each split, as datasets assigns them. It must not read them, or it would change types."""
    # Use the repository's own files: the Hub's Parquet export is a second copy, on another host.
    exports, datasets.config.USE_PARQUET_EXPORT = datasets.config.USE_PARQUET_EXPORT, False
    try:
        builder = datasets.load_dataset_builder(path, config, revision=commit)
    except (OSError, ValueError, RuntimeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).partition("Example of usage")[0].split())
        raise HCCError(
            f"{path} cannot be opened as a dataset ({cause}). Choose a config with --config, or give files of {KINDS}."
        ) from None
    finally:
        datasets.config.USE_PARQUET_EXPORT = exports
    return {str(split): list(files) for split, files in builder.config.data_files.items()}


def card_fields(path: Path) -> dict[str, Any]:
    try:
        return DatasetCard(path.read_text(encoding="utf-8-sig")).data.to_dict()
    except (ValueError, yaml.YAMLError):
        raise HCCError(
            "The source's README.md is not UTF-8 text with valid YAML at its top. Fix or remove it."
        ) from None


def licence_of(card: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in card.items() if value and (key in _LICENCE_KEYS or key.startswith(GATE))}


def is_licence(name: str) -> bool:
    return bool(_LICENCE_FILE.fullmatch(name))
