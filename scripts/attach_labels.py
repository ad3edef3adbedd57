"""Make a label file by joining labelled offsets to their traces.

    python scripts/attach_labels.py OFFSETS.jsonl TRACES.jsonl > labels.jsonl

Rows are matched by `id`. Traces without offsets are left out.
"""

import json
import sys
from pathlib import Path


def read(path: str) -> dict[str, dict]:
    with Path(path).open(encoding="utf-8-sig") as lines:
        return {row["id"]: row for row in map(json.loads, filter(str.strip, lines))}


def main(offsets_path: str, traces_path: str) -> None:
    offsets, traces = read(offsets_path), read(traces_path)
    if missing := offsets.keys() - traces.keys():
        sys.exit(f"{traces_path} lacks {len(missing)} of the ids, such as {min(missing)}. Give the labelled traces.")
    for name, row in offsets.items():
        print(json.dumps(traces[name] | row))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
