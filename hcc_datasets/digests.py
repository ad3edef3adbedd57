"""Short digests of texts, which are the same on every machine and in every release."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def digest_of(texts: Iterable[str]) -> str:
    found = hashlib.sha256()
    for text in texts:
        found.update(" ".join(text.split()).encode(errors="replace") + b"\0")
    return found.hexdigest()[:16]


def seed_of(key: str, seed: int) -> int:
    return int(digest_of([key, str(seed)])[:7], 16)


def shuffled(names: Iterable[str], salt: str = "") -> list[str]:
    """Return `names` in a random order that depends only on the names and on `salt`."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{salt}{name}".encode()).digest())


def file_digest(path: str | Path) -> str:
    found = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            found.update(block)
    return found.hexdigest()
