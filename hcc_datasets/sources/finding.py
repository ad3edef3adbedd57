"""Find the files of each split of a source, which may be files, a folder, a saved dataset or a Hub dataset."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import datasets
import yaml
from huggingface_hub import DatasetCard, HfApi, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, HTTPError, RevisionNotFoundError

from hcc_datasets.errors import HCCError
from hcc_datasets.sources.files import FORMATS, DataFile, format_of

UNFINISHED = "UNFINISHED"
_KINDS = f"{', '.join(FORMATS)}, each also as .gz, .bz2, .xz or .zst"
_LICENCE_KEYS = ("license", "license_name", "license_link")
_GATE = "extra_gated_"
# "LICENSE", "LICENCE.md", "LICENSE-DATA.txt", "NOTICE"
_LICENCE_FILE = re.compile(r"(?:licen[cs]e|copying|notice|terms)[\w-]*(?:\.(?:md|txt|rst|pdf))?", re.I)
PATTERN_MARKS = ("[", "*", "?", "::")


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
            try:
                path = hf_hub_download(self.names[0], file.name, repo_type="dataset", revision=self.commit)
            except HTTPError as error:
                raise HCCError(
                    f"{file.name} could not be downloaded ({type(error).__name__}). Check the connection and your "
                    "access to the dataset, and run the same command again."
                ) from None
            return DataFile(path, file.name)

        return replace(self, splits={split: list(map(fetch, files)) for split, files in self.splits.items()})


def find_source(
    names: Sequence[str], *, config: str | None = None, splits: Sequence[str] = (), revision: str | None = None
) -> Source:
    """Resolve paths, glob patterns or a Hub name to the files of each split, without downloading or reading rows."""
    paths = [Path(match) for name in names for match in _matches(os.path.expanduser(name))]
    if len(paths) == 1 and not paths[0].exists() and _is_hub_name(names[0]):
        source = find_on_hub(names[0], config, revision)
    else:
        for path in paths:
            if not path.exists():
                raise HCCError(f"There is no file or folder {str(path)!r}. Check the path.")
        if revision:
            raise HCCError("--revision is for a dataset on the Hub, and this source is local. Leave it out.")
        source = _in_folder(paths[0], config) if len(paths) == 1 and paths[0].is_dir() else _in_files(paths, config)
    for split in splits:
        if split not in source.splits:
            raise HCCError(f"{source.names[0]} has no split {split!r}. Choose from: {', '.join(source.splits)}.")
    source = replace(
        source, splits={name: files for name, files in source.splits.items() if name in splits or not splits}
    )
    for file in (file for files in source.splits.values() for file in files if not file.format):
        raise HCCError(
            f"{file.name} is not of a kind that can be read. Unpack, convert or rename it to one of {_KINDS}."
        )
    return source


def _matches(name: str) -> list[str]:
    return [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]


def _is_hub_name(name: str) -> bool:
    return name.count("/") == 1 and not name.startswith(("/", ".", "~")) and not format_of(name) and "*" not in name


def _in_files(paths: list[Path], config: str | None) -> Source:
    if any(path.is_dir() for path in paths):
        raise HCCError("A folder cannot be combined with other sources. Give one folder, or only files.")
    if config:
        raise HCCError("--config is for a folder or a dataset on the Hub, and this source is a file. Leave it out.")
    files = [DataFile(str(path), path.name) for path in paths]
    return Source([file.name for file in files], {"train": files}, paths=paths)


def _in_folder(folder: Path, config: str | None) -> Source:
    folder = folder.resolve()
    if (folder / UNFINISHED).exists():
        raise HCCError(f"{folder} is the output of a run that has not finished. Run its `hcc clean` command again.")
    if any(mark in str(folder) for mark in PATTERN_MARKS):
        raise HCCError(
            f"The path {folder} holds one of {' '.join(PATTERN_MARKS)}, which the datasets library reads as a pattern. "
            "Rename the folder, or give its files as the source."
        )
    is_saved = (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file()
    if is_saved and config:
        raise HCCError("A dataset written by save_to_disk has no configs. Leave --config out.")
    locations = _saved_files(folder) if is_saved else _data_files(str(folder), config, None)
    splits = {
        split: [DataFile(path, Path(os.path.relpath(path, folder)).as_posix()) for path in paths]
        for split, paths in locations.items()
    }
    card = _card_fields(folder / "README.md") if (folder / "README.md").is_file() else {}
    notes = []
    if not is_saved and "configs" not in card:
        read = {file.name for files in splits.values() for file in files}
        present = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if format_of(path.name))
        if unread := sorted(name for name in present if name not in read and "/." not in f"/{name}"):
            notes.append(
                f"{len(unread)} files, such as {unread[0]}, belong to no split and are not read. Name them as the "
                "source to clean them."
            )
    licences = [
        DataFile(str(path), path.name) for path in folder.iterdir() if path.is_file() and _is_licence(path.name)
    ]
    gate = "manual" if any(key.startswith(_GATE) for key in card) else None
    return Source([folder.name], splits, config, None, _licence(card), [folder], notes, licences, gate=gate)


def _saved_files(folder: Path) -> dict[str, list[str]]:
    try:
        saved = datasets.load_from_disk(str(folder), keep_in_memory=False)
    except IndexError:
        raise HCCError(f"{folder.name} has no rows. Give a source that holds traces.") from None
    except (OSError, ValueError, KeyError) as error:
        raise HCCError(f"{folder.name} is not a complete saved dataset ({error}). Save it again.") from None
    parts = saved if isinstance(saved, datasets.DatasetDict) else {"train": saved}
    return {str(split): [file["filename"] for file in part.cache_files] for split, part in parts.items()}


def find_on_hub(name: str, config: str | None, revision: str | None) -> Source:
    try:
        info = HfApi().dataset_info(name, revision=revision)
    except RevisionNotFoundError:
        raise HCCError(f"The dataset {name!r} has no revision {revision!r}. Give a branch, tag or commit.") from None
    except (OSError, HFValidationError, HTTPError) as error:
        raise HCCError(
            f"{name!r} is no file or folder here, and the Hub did not give it ({type(error).__name__}). Check the name "
            "and the connection, and log in with `hf auth login` if it is private or gated."
        ) from None
    splits = {
        split: [DataFile(address, address.partition(f"@{info.sha}/")[2]) for address in addresses]
        for split, addresses in _data_files(name, config, info.sha).items()
    }
    try:
        card = _card_fields(Path(hf_hub_download(name, "README.md", repo_type="dataset", revision=info.sha)))
    except EntryNotFoundError:
        card = {}
    files = [file.rfilename for file in info.siblings or ()]
    return Source(
        names=[name],
        splits=splits,
        config=config,
        commit=info.sha,
        licence=_licence(card),
        licence_files=[
            DataFile(f"hf://datasets/{name}@{info.sha}/{file}", file) for file in files if _is_licence(file)
        ],
        is_private=bool(info.private),
        gate=("auto" if info.gated == "auto" else "manual") if info.gated else None,
    )


def _data_files(path: str, config: str | None, commit: str | None) -> dict[str, list[str]]:
    """Return the files of each split, as datasets assigns them. It must not read them, or it would change types."""
    # Use the repository's own files: the Hub's Parquet export is a second copy, on another host.
    exports, datasets.config.USE_PARQUET_EXPORT = datasets.config.USE_PARQUET_EXPORT, False
    try:
        builder = datasets.load_dataset_builder(path, config, revision=commit)
    except (OSError, ValueError, RuntimeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).partition("Example of usage")[0].split())
        raise HCCError(
            f"{path} cannot be opened as a dataset ({cause}). Choose a config with --config, or give files of {_KINDS}."
        ) from None
    finally:
        datasets.config.USE_PARQUET_EXPORT = exports
    return {str(split): list(files) for split, files in builder.config.data_files.items()}


def _card_fields(path: Path) -> dict[str, Any]:
    try:
        return DatasetCard(path.read_text(encoding="utf-8-sig")).data.to_dict()
    except (ValueError, yaml.YAMLError):
        raise HCCError(
            "The source's README.md is not UTF-8 text with valid YAML at its top. Fix or remove it."
        ) from None


def _licence(card: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in card.items() if value and (key in _LICENCE_KEYS or key.startswith(_GATE))}


def _is_licence(name: str) -> bool:
    return bool(_LICENCE_FILE.fullmatch(name))
