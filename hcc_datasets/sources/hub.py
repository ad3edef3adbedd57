"""Find a dataset on the Hub or, without a network, in the Hugging Face cache."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    HFValidationError,
    HTTPError,
    RevisionNotFoundError,
)

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.sources.files import DataFile
from hcc_datasets.sources.source import Source, card_fields, data_files, is_licence, licence_of
from hcc_datasets.storage import write_json

# "train-00003-of-00010.parquet"
_SHARD = re.compile(r"(.*)-\d+-of-(\d+)\b")


def find_on_hub(name: str, config: str | None, revision: str | None) -> Source:
    try:
        info = HfApi().dataset_info(name, revision=revision)
    except RevisionNotFoundError:
        raise HCCError(f"The dataset {name!r} has no revision {revision!r}. Give a branch, tag or commit.") from None
    except (OSError, HFValidationError, HTTPError) as error:
        is_refused = isinstance(error, HfHubHTTPError) and error.response.status_code < 429
        if not is_refused and (cached := _from_cache(name, config, revision)):
            return cached
        raise HCCError(
            f"{name!r} is no file or folder here, and the Hub did not give it ({type(error).__name__}). Check the name "
            "and the connection, and log in with `hf auth login` if it is private or gated."
        ) from None
    splits = {
        split: [DataFile(address, address.partition(f"@{info.sha}/")[2]) for address in addresses]
        for split, addresses in data_files(name, config, info.sha).items()
    }
    try:
        card = card_fields(Path(hf_hub_download(name, "README.md", repo_type="dataset", revision=info.sha)))
    except EntryNotFoundError:
        card = {}
    listing = {"commit": info.sha, "splits": {split: [file.name for file in each] for split, each in splits.items()}}
    # The cache may be read-only.
    with suppress(OSError):
        write_json(_listing_path(name, config, revision), listing)
    files = [file.rfilename for file in info.siblings or ()]
    return Source(
        names=[name],
        splits=splits,
        config=config,
        commit=info.sha,
        licence=licence_of(card),
        licence_files=[DataFile(f"hf://datasets/{name}@{info.sha}/{file}", file) for file in files if is_licence(file)],
        is_private=bool(info.private),
        gate=("auto" if info.gated == "auto" else "manual") if info.gated else None,
    )


def _listing_path(name: str, config: str | None, revision: str | None) -> Path:
    return _cache_folder(name) / f"hcc-listing-{digest_of([config or '', revision or ''])}.json"


def _cache_folder(name: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"datasets--{name.replace('/', '--')}")


def _from_cache(name: str, config: str | None, revision: str | None) -> Source | None:
    """Return the dataset as the cache has it.

    If an earlier run listed its files, those that are missing are noticed.
    """
    with suppress(OSError, ValueError, KeyError):
        listing = json.loads(_listing_path(name, config, revision).read_bytes())
        return _cached_source(name, config, listing["commit"], listing["splits"], [])
    snapshots, reference = _cache_folder(name) / "snapshots", _cache_folder(name) / "refs" / (revision or "main")
    found = sorted(snapshots.glob(revision or "*"), key=os.path.getmtime)
    found = [snapshots / reference.read_text().strip()] if reference.is_file() else found
    if not found:
        return None
    listed = data_files(str(found[-1]), config, None)
    splits = {
        split: [Path(os.path.relpath(path, found[-1])).as_posix() for path in paths] for split, paths in listed.items()
    }
    shards = Counter(match.groups() for files in splits.values() for file in files if (match := _SHARD.match(file)))
    for (prefix, total), count in shards.items():
        if count < int(total):
            raise HCCError(
                f"The Hub cannot be reached, and the cache has only {count} of the {int(total)} files of {prefix} in "
                f"{name}. Run `hf download {name} --repo-type dataset` where there is a network."
            )
    note = (
        "The Hub cannot be reached, so the dataset's files are those in the cache. Check that the row count is right."
    )
    return _cached_source(name, config, found[-1].name, splits, [note])


def _cached_source(
    name: str, config: str | None, commit: str, splits: dict[str, list[str]], notes: list[str]
) -> Source:
    folder = _cache_folder(name) / "snapshots" / commit
    return Source(
        names=[name],
        splits={split: [DataFile(str(folder / file), file) for file in files] for split, files in splits.items()},
        config=config,
        commit=commit,
        licence=licence_of(card_fields(folder / "README.md") if (folder / "README.md").is_file() else {}),
        notes=notes,
        licence_files=[DataFile(str(path), path.name) for path in folder.glob("*") if is_licence(path.name)],
    )
