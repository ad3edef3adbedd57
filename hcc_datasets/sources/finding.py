"""Turn what a user names (files, a folder, a saved dataset or a Hub dataset) into the files of each split."""

import glob
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import datasets

from hcc_datasets.errors import HCCError
from hcc_datasets.sources.files import DataFile, format_of
from hcc_datasets.sources.hub import find_on_hub
from hcc_datasets.sources.source import GATE, KINDS, Source, card_fields, data_files, is_licence, licence_of

UNFINISHED = "UNFINISHED"
PATTERN_MARKS = ("[", "*", "?", "::")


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
    for file in (file for files in source.splits.values() for file in files if not file.is_remote and source.commit):
        if not os.path.exists(file.location):
            raise HCCError(
                f"The Hub cannot be reached, and {file.name} of {source.names[0]} is not in the cache. Run "
                f"`hf download {source.names[0]} --repo-type dataset` where there is a network."
            )
    for file in (file for files in source.splits.values() for file in files if not file.format):
        raise HCCError(
            f"{file.name} is not of a kind that can be read. Unpack, convert or rename it to one of {KINDS}."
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
    locations = _saved_files(folder) if is_saved else data_files(str(folder), config, None)
    splits = {
        split: [DataFile(path, Path(os.path.relpath(path, folder)).as_posix()) for path in paths]
        for split, paths in locations.items()
    }
    card = card_fields(folder / "README.md") if (folder / "README.md").is_file() else {}
    notes = []
    if not is_saved and "configs" not in card:
        read = {file.name for files in splits.values() for file in files}
        present = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if format_of(path.name))
        if unread := sorted(name for name in present if name not in read and "/." not in f"/{name}"):
            notes.append(
                f"{len(unread)} files, such as {unread[0]}, belong to no split and are not read. Name them as the "
                "source to clean them."
            )
    licences = [DataFile(str(path), path.name) for path in folder.iterdir() if path.is_file() and is_licence(path.name)]
    gate = "manual" if any(key.startswith(GATE) for key in card) else None
    is_private = _came_from_a_private_source(folder)
    return Source([folder.name], splits, config, None, licence_of(card), [folder], notes, licences, is_private, gate)


def _came_from_a_private_source(folder: Path) -> bool:
    """An output of `hcc clean` may be cleaned again, and must then stay as private as its own source."""
    try:
        return json.loads((folder / "manifest.json").read_bytes())["source"]["private"] is True
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _saved_files(folder: Path) -> dict[str, list[str]]:
    try:
        saved = datasets.load_from_disk(str(folder), keep_in_memory=False)
    except IndexError:
        raise HCCError(f"{folder.name} has no rows. Give a source that holds traces.") from None
    except (OSError, ValueError, KeyError) as error:
        raise HCCError(f"{folder.name} is not a complete saved dataset ({error}). Save it again.") from None
    parts = saved if isinstance(saved, datasets.DatasetDict) else {"train": saved}
    return {str(split): [file["filename"] for file in part.cache_files] for split, part in parts.items()}
