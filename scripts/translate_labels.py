"""Translate labelled traces sentence by sentence, so that they keep their labels.

    python scripts/translate_labels.py sheet LABELS.jsonl > sheet.txt
    python scripts/translate_labels.py join LABELS.jsonl LANGUAGE TRANSLATED.txt ... > translated.jsonl

`sheet` prints each trace with its sentences numbered. A model translates the sheet and keeps the marker lines and the
numbers. `join` builds a label file from the result, with the labels on the same sentences as before.
"""

import json
import re
import sys
from pathlib import Path

from hcc_datasets.labelling.labels import LabelledTrace, read_labels

# One trace of a sheet, such as "=== id\nQuestion\n--- reasoning\n1| First step.\n--- reply\nAnswer\n".
ENTRY = re.compile(r"^=== (\S+)\n(.*?)^--- reasoning\n(.*?)^--- reply\n(.*?)(?=^=== |\Z)", re.M | re.S)
# The number before a sentence, such as "12| ".
NUMBERED = re.compile(r"^(\d+)\| ?", re.M)
UNSPACED_LANGUAGES = ("zh", "ja")


def sheet(row: LabelledTrace) -> str:
    lines = (f"{number}| {span.of(row.trace.response)}" for number, span in enumerate(row.trace.sentences, 1))
    return "\n".join(
        [f"=== {row.fields['id']}", row.trace.question, "--- reasoning", *lines, "--- reply", row.trace.reply]
    )


def join(row: LabelledTrace, language: str, question: str, reasoning: str, reply: str) -> dict | None:
    """Return the translated row, or None if its sentence numbers differ from the original's."""
    _, *pairs = NUMBERED.split(reasoning)
    if list(map(int, pairs[::2])) != list(range(1, len(row.trace.sentences) + 1)):
        return None
    text, ends = "<think>\n", []
    for piece, sentence in zip(row.trace.pieces(), pairs[1::2], strict=True):
        gap = piece[: len(piece) - len(piece.lstrip())]
        is_unspaced = language in UNSPACED_LANGUAGES and "\n" not in gap
        text += ("" if is_unspaced else gap) + sentence.strip()
        ends.append(len(text))
    earliest = sum(span.start < row.earliest_end for span in row.trace.sentences) - 1
    kept = {name: row.fields[name] for name in ("generator", "group", "origin", "license") if name in row.fields}
    return kept | {
        "id": f"{row.fields['id']}-{language}",
        "problem_id": row.problem,
        "question": question.strip(),
        "response": f"{text}\n</think>\n\n{reply.strip()}",
        "earliest_end": ends[earliest],
        "cut_end": ends[row.last_kept],
        "language": language,
        "model_written": True,
    }


def main(command: str, labels: str, language: str = "", *sheets: str) -> None:
    rows = {row.fields["id"]: row for row in read_labels([Path(labels)])[0]}
    if command == "sheet":
        print("\n\n".join(map(sheet, rows.values())))
    for path in sheets:
        for name, *parts in ENTRY.findall(Path(path).read_text(encoding="utf-8-sig")):
            if name not in rows:
                continue
            if translated := join(rows[name], language, *parts):
                print(json.dumps(translated, ensure_ascii=False))
            else:
                print(f"{path}: {name} is left out, because its sentence numbers differ.", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:2] in (["sheet"], ["join"]) and len(sys.argv) > 2 else sys.exit(__doc__)
