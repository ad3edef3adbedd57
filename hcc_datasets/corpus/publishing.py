"""Push a cleaned corpus to the Hub, keeping the other splits and the card text that are already there."""

import fnmatch
import posixpath
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

import pyarrow as pa
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetCard, HfApi

from hcc_datasets.corpus import cards
from hcc_datasets.corpus.folder import Folder
from hcc_datasets.corpus.manifest import MANIFEST
from hcc_datasets.corpus.shard_files import DATA, RECORDS
from hcc_datasets.errors import HCCError
from hcc_datasets.model.card import with_section
from hcc_datasets.model.hub import check_card, explain_hub, open_repository, present_card
from hcc_datasets.sources.files import DataFile, format_of
from hcc_datasets.sources.hub import find_on_hub
from hcc_datasets.sources.source import Source

_OURS = "hcc"
# The Hub allows 10,000 files in a folder, and the splits of a config share one.
SHARDS_A_FOLDER = 1000


@dataclass(frozen=True)
class Destination:
    repo_id: str
    config: str
    source: Source
    warnings: list[str]

    @classmethod
    def open(cls, repo_id: str, source: Source, visibility: str | None) -> "Destination":
        """Create or open the repository. This checks the Hub token, so call it before the cleaning starts."""
        _check_not_the_source(repo_id, source)
        restriction = "private" if source.is_private else "gated" if source.gate else None
        api, keeps_private = HfApi(), bool(restriction) and visibility is None
        with explain_hub(repo_id):
            private = {"private": True, "public": False}.get(visibility or "", keeps_private or None)
            repo_id = api.create_repo(repo_id, repo_type="dataset", private=private, exist_ok=True).repo_id
            _check_not_the_source(repo_id, source)
            open_repository(api, repo_id, repo_type="dataset", private=visibility == "private" or None)
            is_private = api.dataset_info(repo_id).private
        warnings = []
        if restriction and not is_private:
            warnings.append(
                f"The source is {restriction}, and {repo_id} is public. Check that the source's terms allow that, or "
                "stop now and make the repository private."
            )
        elif keeps_private:
            warnings.append(f"The source is {restriction}, so {repo_id} is private. --public creates a public one.")
        elif visibility == "public" and is_private:
            warnings.append(f"{repo_id} exists and is private, and stays so. You can make it public on the Hub.")
        return cls(repo_id, source.config or "default", source, warnings)

    def check(self, schema: pa.Schema, splits: list[str]) -> None:
        """Raise an error if the Hub would refuse the card, or if a split that stays there has another schema."""
        with explain_hub(self.repo_id):
            card = self._card()
            kept = self._other_splits(card, splits)
        _add_fields(card, self.source)
        check_card(card, self.repo_id)
        for split, files in kept.items():
            if files and (files[0].format != "parquet" or _types(files[0].shape()[0]) != _types(schema)):
                raise HCCError(
                    f"The split {split!r} of {self.repo_id!r} has other columns or another file format, so the two "
                    "would not load together. Clean that split too, or push to another repository."
                )

    def push(self, folder: Folder) -> str:
        """Upload a finished folder and return its URL. The card goes last, so it never lists missing splits."""
        api, slug = HfApi(), quote(self.config, safe="")
        data, ours = (DATA if self.config == "default" else slug), f"{_OURS}/{slug}"
        groups = {split: _subfolders(folder, split) for split in folder.kept_splits}
        with explain_hub(self.repo_id):
            card = self._card()
            patterns = {
                split: f"{split}-*.parquet" if "" in each else f"{split}-*/*.parquet" for split, each in groups.items()
            }
            self._list_files(card, {split: f"{data}/{pattern}" for split, pattern in patterns.items()})
            files = self._describe(folder, card, ours)
            check_card(card, self.repo_id)
            if self.source.gate and not api.dataset_info(self.repo_id).gated:
                api.update_repo_settings(self.repo_id, repo_type="dataset", gated=cast(Any, self.source.gate))
            uploaded, stale = set(), []
            places = list(product(((DATA, data), (RECORDS, f"{ours}/{RECORDS}")), groups))
            for (part, there), split in places:
                uploaded |= self._upload(folder.path / part, there, split, groups[split])
            present = api.list_repo_files(self.repo_id, repo_type="dataset")
            for (_, there), split in places:
                stale += sorted(set(fnmatch.filter(present, f"{there}/{split}-*.parquet")) - uploaded)
            for file in self.source.licence_files:
                content = file.read_bytes()
                is_taken = file.name in present and self._read(file.name) != content
                files[f"{ours}/{file.name}" if is_taken else file.name] = content
            additions = [CommitOperationAdd(path, content) for path, content in files.items()]
            operations: list[Any] = [*map(CommitOperationDelete, stale), *additions]
            api.create_commit(self.repo_id, operations, repo_type="dataset", commit_message="Update the card")
        return f"{api.endpoint}/datasets/{self.repo_id}"

    def _describe(self, folder: Folder, card: DatasetCard, ours: str) -> dict[str, bytes]:
        """Add each split's section to the card. Return the card and the files that it refers to, by their paths."""
        files, manifest = {}, folder.manifest
        if HfApi().dataset_info(self.repo_id).gated:
            # Anyone can read the card and its example, also without passing the gate.
            manifest = replace(manifest, example=None)
        for split in folder.kept_splits:
            plot, tally, name = f"{ours}/{split}-lengths.png", folder.tally(split), f"{self.config}/{split}"
            files[plot] = cards.length_plot(tally)
            files[f"{ours}/{split}-{MANIFEST}"] = (folder.path / MANIFEST).read_bytes()
            text = cards.section(manifest, [split], tally, title=name, plot=quote(plot), records=f"{ours}/{RECORDS}/")
            card.text = with_section(card.text, name, text)
        _add_fields(card, self.source)
        return files | {"README.md": str(card).encode()}

    def _upload(self, local: Path, there: str, split: str, subfolders: dict[str, list[str]]) -> set[str]:
        """Upload shards, and return their paths in the repository."""
        uploaded = set()
        for subfolder, names in subfolders.items():
            place = posixpath.join(there, subfolder).rstrip("/")
            HfApi().upload_folder(
                repo_id=self.repo_id,
                repo_type="dataset",
                folder_path=local,
                path_in_repo=place,
                allow_patterns=names,
                delete_patterns=f"{split}-*.parquet",
                commit_message=f"Upload {place} with hcc-datasets",
            )
            uploaded |= {f"{place}/{name}" for name in names}
        return uploaded

    def _read(self, name: str) -> bytes:
        return Path(HfApi().hf_hub_download(self.repo_id, name, repo_type="dataset")).read_bytes()

    def _card(self) -> DatasetCard:
        return DatasetCard(present_card(HfApi(), self.repo_id, repo_type="dataset") or "---\n{}\n---\n")

    def _other_splits(self, card: DatasetCard, splits: list[str]) -> dict[str, list[DataFile]]:
        return {split: files for split, files in self._present(card, self.config).items() if split not in splits}

    def _present(self, card: DatasetCard, config: str) -> dict[str, list[DataFile]]:
        if listed := card.data.get("configs"):
            exists = any(entry["config_name"] == config for entry in listed)
        else:
            names = HfApi().list_repo_files(self.repo_id, repo_type="dataset")
            exists = config == "default" and any(format_of(name) for name in names if not _is_ours(name))
        found = find_on_hub(self.repo_id, config if listed else None, None).splits if exists else {}
        return {split: [file for file in files if not _is_ours(file.name)] for split, files in found.items()}

    def _list_files(self, card: DatasetCard, patterns: dict[str, str]) -> None:
        """Point the card's `configs` at our shards, and keep every other split and config."""

        def names(splits: dict[str, list[DataFile]]) -> dict[str, Any]:
            return {split: [file.name for file in files] for split, files in splits.items() if files}

        configs = {entry["config_name"]: entry for entry in card.data.get("configs") or []}
        if not configs and (implicit := names(self._present(card, "default"))):
            configs["default"] = cards.config_entry("default", implicit)
        entry = configs.get(self.config, {})
        listed = entry.get("data_files", [])
        is_listed_by_split = isinstance(listed, list) and all(isinstance(item, dict) for item in listed)
        if is_listed_by_split and "data_dir" not in entry:
            paths = {item["split"]: item["path"] for item in listed}
        else:
            paths = names(self._present(card, self.config))
        default = {"default": True} if entry.get("default") else {}
        configs[self.config] = {**cards.config_entry(self.config, paths | patterns), **default}
        card.data["configs"] = list(configs.values())
        # datasets checks the sizes and types in `dataset_info` when it loads, and those of this config are now stale.
        infos = card.data.pop("dataset_info", None) or []
        infos = [infos] if isinstance(infos, dict) else infos
        if others := [info for info in infos if info.get("config_name", "default") != self.config]:
            card.data["dataset_info"] = others


def _check_not_the_source(repo_id: str, source: Source) -> None:
    if source.commit and repo_id.lower() == source.names[0].lower():
        raise HCCError(f"Pushing to {repo_id!r} would overwrite the source. Give another name.")


def _subfolders(folder: Folder, split: str) -> dict[str, list[str]]:
    """Return a split's shards by the subfolder that they go to, which is "" unless there are too many for one."""
    names = [shard.name for shard in folder.shards if shard.split == split]
    if len(names) <= SHARDS_A_FOLDER:
        return {"": names}
    starts = range(0, len(names), SHARDS_A_FOLDER)
    return {f"{split}-{index:04}": names[start : start + SHARDS_A_FOLDER] for index, start in enumerate(starts)}


def _add_fields(card: DatasetCard, source: Source) -> None:
    """Add the source's licence, gate and name. A licence or terms that the card already has are kept."""
    has_licence = bool(card.data.get("license"))
    for key, value in source.licence.items():
        if not card.data.get(key) and not (has_licence and key.startswith("license")):
            card.data[key] = value
    for key, values in (("tags", cards.TAGS), ("source_datasets", source.names if source.commit else [])):
        present = card.data.get(key) or []
        if merged := list(dict.fromkeys([*([present] if isinstance(present, str) else present), *values])):
            card.data[key] = merged


def _is_ours(name: str) -> bool:
    return name.startswith(f"{_OURS}/")


def _types(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in schema}
