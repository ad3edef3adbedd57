"""Write files atomically, so that an interruption or a full disk never leaves a half-written file in place."""

import json
import math
import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"


@contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomically(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(_storable(value), indent=2, ensure_ascii=False) + "\n")


def write_lines(path: Path, rows: Iterable[Any]) -> None:
    with atomically(path) as file:
        file.writelines(map(_line, rows))


class LineFiles(ExitStack):
    """Writes several JSON Lines files at once. Any `.jsonl` files already in the folder are deleted first."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.counts = folder, Counter[str]()
        self._files: dict[str, IO[bytes]] = {}
        for stale in folder.glob("*.jsonl"):
            stale.unlink()

    def add(self, name: str, row: Any) -> None:
        if name not in self._files:
            self._files[name] = self.enter_context(atomically(self.folder / f"{name}.jsonl"))
        self._files[name].write(_line(row))
        self.counts[name] += 1


def _line(row: Any) -> bytes:
    return json.dumps(_storable(row), ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _storable(value: Any) -> Any:
    """Return `value` ready for JSON: NaN and infinity become null, and named tuples become objects."""
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        return {
            key: _storable(item) for key, item in (value if isinstance(value, Mapping) else value._asdict()).items()
        }
    if isinstance(value, list | tuple):
        return list(map(_storable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
