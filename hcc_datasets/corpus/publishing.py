"""Push a cleaned corpus to the Hub, keeping the other splits and the card text that are already there."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from huggingface_hub import CommitOperationAdd, DatasetCard, HfApi

from hcc_datasets.corpus import cards
from hcc_datasets.corpus.folder import DATA, RECORDS, Folder
from hcc_datasets.corpus.manifest import MANIFEST
from hcc_datasets.errors import HCCError
from hcc_datasets.model.card import with_section
from hcc_datasets.model.hub import explain_hub, open_repository, present_card
from hcc_datasets.sources.files import DataFile, format_of
from hcc_datasets.sources.finding import Source, find_on_hub

_OURS = "hcc"


@dataclass(frozen=True)
class Destination:
    repo_id: str
    config: str

    @classmethod
    def open(cls, repo_id: str, source: Source, *, private: bool) -> "Destination":
        """Create or open the repository. This checks the Hub token, so call it before the cleaning starts."""
        if source.commit and repo_id.lower() == source.names[0].lower():
            raise HCCError(f"Pushing to {repo_id!r} would overwrite the source. Give another name.")
        name = open_repository(HfApi(), repo_id, repo_type="dataset", private=private or None)
        return cls(name, source.config or "default") if name == repo_id else cls.open(name, source, private=private)

    def check(self, schema: pa.Schema, splits: list[str]) -> None:
        """Raise an error if a split that stays in the repository does not match `schema`: a config has only one."""
        with explain_hub(self.repo_id):
            kept = self._other_splits(self._card(), splits)
        for split, files in kept.items():
            if files and (files[0].format != "parquet" or _types(files[0].shape()[0]) != _types(schema)):
                raise HCCError(
                    f"The split {split!r} of {self.repo_id!r} has other columns or another file format, so the two "
                    "would not load together. Clean that split too, or push to another repository."
                )

    def push(self, folder: Folder) -> str:
        """Upload a finished folder and return its URL. The card goes last, so it never lists missing splits."""
        api, splits = HfApi(), folder.kept_splits
        slug = quote(self.config, safe="")
        data, ours = (DATA if self.config == "default" else slug), f"{_OURS}/{slug}"
        shards = [f"{split}-*.parquet" for split in splits]
        with explain_hub(self.repo_id):
            card = self._card()
            self._list_files(card, {split: f"{data}/{split}-*.parquet" for split in splits})
            for part, there in ((DATA, data), (RECORDS, f"{ours}/{RECORDS}")):
                api.upload_folder(
                    repo_id=self.repo_id,
                    repo_type="dataset",
                    folder_path=folder.path / part,
                    path_in_repo=there,
                    allow_patterns=shards,
                    delete_patterns=shards,
                    commit_message=f"Upload {part} with hcc-datasets",
                )
            files = {}
            for split in splits:
                plot, tally = f"{ours}/{split}-lengths.png", folder.tally(split)
                files[plot] = cards.length_plot(tally)
                files[f"{ours}/{split}-{MANIFEST}"] = (folder.path / MANIFEST).read_bytes()
                name = f"{self.config}/{split}"
                places = {"plot": quote(plot), "records": f"{ours}/{RECORDS}/"}
                text = cards.section(folder.manifest, [split], tally, title=name, **places)
                card.text = with_section(card.text, name, text)
            _add_fields(card, folder.manifest.source)
            files["README.md"] = str(card).encode()
            operations = [CommitOperationAdd(path, content) for path, content in files.items()]
            api.create_commit(self.repo_id, operations, repo_type="dataset", commit_message="Update the card")
        return f"{api.endpoint}/datasets/{self.repo_id}"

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


def _add_fields(card: DatasetCard, source: dict[str, Any]) -> None:
    if not card.data.get("license"):
        for key, value in source["licence"].items():
            card.data[key] = value
    for key, values in (("tags", cards.TAGS), ("source_datasets", source["names"] if source["commit"] else [])):
        present = card.data.get(key) or []
        if merged := list(dict.fromkeys([*([present] if isinstance(present, str) else present), *values])):
            card.data[key] = merged


def _is_ours(name: str) -> bool:
    return name.startswith(f"{_OURS}/")


def _types(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in schema}
