"""Guard the folder that a command writes to. Every command checks its `--output` here, before any work starts."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.storage import write_json

FORMAT_VERSION = 1
RUN = "run.json"
# The training questions are written before training starts, so they do not count as a result.
QUESTIONS = "questions.jsonl"


def check_output(output: Path, *, marker: str = "", writes: Sequence[str] = (), sources: Iterable[Path] = ()) -> None:
    """Refuse a folder that cannot be written, or in which the command would overwrite or mix with other files.

    Args:
        marker: A file that shows that an earlier run of this command wrote the folder, which may then be used again.
        writes: The files that the command writes, if it can share a folder. By default it needs an empty folder.
        sources: The paths that the command reads, which the output must not overlap.
    """
    target = output.resolve()
    for source in map(Path.resolve, sources):
        is_inside_source = source.is_dir() and target.is_relative_to(source)
        if is_inside_source or (source.is_relative_to(target) and not writes):
            raise HCCError(f"The output {output} overlaps the source {source.name}. Give a separate --output.")
    existing = next(folder for folder in (target, *target.parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise HCCError(
            f"{output} cannot be written, because {existing} is not a writable folder. Give another --output."
        )
    others = sorted(name for name in _contents(output) if name in writes or not writes)
    if others and not (marker and (output / marker).exists()):
        raise HCCError(f"{output} holds other files, such as {others[0]}. Give a new or empty folder as --output.")


def claim(folder: Path, command: str, settings: Mapping[str, Any]) -> None:
    """Record a resumable run's settings in `run.json`, or check that they match those of the run in the folder."""
    check_output(folder, marker=RUN)
    wanted = json.loads(json.dumps({"command": command, **settings}))
    # Settings may change until the first result is written, since a wrong setting may be why the last run failed.
    if not _contents(folder) - {RUN, QUESTIONS}:
        write_json(folder / RUN, {"hcc_format_version": FORMAT_VERSION, **wanted})
    stored = read_run(folder)
    if stored["command"] != command:
        raise HCCError(f"{folder} is an output of `hcc {stored['command']}`. Give another --output.")
    if other := [f"{name} {stored.get(name)!r}" for name, value in wanted.items() if stored.get(name) != value]:
        raise HCCError(
            f"{folder} holds a run with {', '.join(other)}. Give the same settings to resume it, or another --output."
        )


def read_run(folder: Path) -> dict[str, Any]:
    try:
        stored = json.loads((folder / RUN).read_bytes())
        is_later = bool(stored["command"]) and stored["hcc_format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise HCCError(f"{folder} has no readable {RUN}, so it is not an output of hcc. Give another folder.") from None
    if is_later:
        raise HCCError(f"{folder} is in a format that this hcc-datasets does not know. Upgrade it.")
    return stored


def _contents(folder: Path) -> set[str]:
    """Return the names in a folder, without hidden and empty files."""
    return {path.name for path in folder.glob("[!.]*") if not path.is_file() or path.stat().st_size}
