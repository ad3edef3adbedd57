"""Read data files, which are at the top of the repository in a clone and inside the package once it is built."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def read_resource(name: str) -> str:
    built = _PACKAGE / name
    return (built if built.exists() else _PACKAGE.parent / name).read_text(encoding="utf-8")
