"""Score how well `afr` finds answers that are stated before they are derived.

    python scripts/score_answer_first.py LABELLED.jsonl ...

Rows have `question`, `response` and `gold` (the correct answer). They also have either `planted_span`, the position of
an inserted sentence that gives the answer away, or the labels `stated_how` and `condition`. Rows whose `id` is in
given/test-sentences.jsonl are scored a second time, with that file's model-written sentence inserted.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from hcc_datasets import AnswerFirst
from hcc_datasets.answer_first.excision import RULES


def outcome(row: dict, result: dict, rule: str) -> tuple[str, bool]:
    """Return the row's group in the table, and whether it was repaired exactly (if planted) or flagged (if not)."""
    if "planted_span" in row:
        start, end = row["planted_span"]
        original = row["response"][:start] + row["response"][end:]
        return f"{row.get('planted_from', 'planted')}: removed exactly", result[
            "afr_response"
        ].split() == original.split()
    group = row.get("stated_how") or "open-ended"
    if group == "given":
        group += f", {row.get('condition', 'blind')}"
    return f"{group}: flagged", result["afr_given" if rule == "given" else "afr_first"]


def read(path: str | Path) -> list[dict]:
    with open(path, encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def plant(row: dict, offset: int, sentence: str) -> dict:
    response = f"{row['response'][:offset]}{sentence} {row['response'][offset:]}"
    return row | {"response": response, "planted_span": [offset, offset + len(sentence)], "planted_from": "test"}


rows = [row for path in sys.argv[1:] for row in read(path)]
tests = {test.pop("id"): test for test in read(Path(__file__).parent / "given/test-sentences.jsonl")}
rows += [plant(row, **tests[row["id"]]) for row in rows if row["id"] in tests and "planted_span" not in row]
for rule in RULES:
    groups = defaultdict(list)
    for row in rows:
        group, hit = outcome(row, AnswerFirst(rule=rule).measure([row])[0], rule)
        groups[group].append(hit)
    for group, hits in sorted(groups.items()):
        print(f"{rule:<11}{group:<28}{sum(hits):>5} of {len(hits):<6}{sum(hits) / len(hits):.1%}")
