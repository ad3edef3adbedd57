"""Score `afr` against labels: python scripts/score_answer_first.py LABELLED.jsonl ...

Rows have `question`, `response` and `gold`, and either `planted_span` or `stated_how` with `condition`.
"""

import json
import sys
from collections import defaultdict

from hcc_datasets import AnswerFirst
from hcc_datasets.traces.excision import RULES


def outcome(row: dict, result: dict, rule: str) -> tuple[str, bool]:
    if "planted_span" in row:
        start, end = row["planted_span"]
        original = row["response"][:start] + row["response"][end:]
        return "planted: removed exactly", result["afr_response"].split() == original.split()
    group = f"given, {row['condition']}" if row["stated_how"] == "given" else row["stated_how"]
    return f"{group}: flagged", result["afr_given" if rule == "given" else "afr_first"]


rows = []
for path in sys.argv[1:]:
    with open(path, encoding="utf-8-sig") as lines:
        rows += [json.loads(line) for line in lines if line.strip()]
for rule in RULES:
    groups = defaultdict(list)
    for row in rows:
        group, hit = outcome(row, AnswerFirst(rule=rule).measure([row])[0], rule)
        groups[group].append(hit)
    for group, hits in sorted(groups.items()):
        print(f"{rule:<11}{group:<28}{sum(hits):>5} of {len(hits):<6}{sum(hits) / len(hits):.1%}")
