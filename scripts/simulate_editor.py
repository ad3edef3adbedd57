"""Simulate `hcc clean --editor-share`: python scripts/simulate_editor.py TRACES.jsonl SECOND_LABELS.jsonl PLOT.png

No large model is asked. A server on loopback replays a second set of labels (`id`, `earliest_end`, `cut_end`) as the
editor's answers, and the cuts of the long traces are scored against the labels in TRACES.jsonl.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from hcc_datasets import plots
from hcc_datasets.labelling.editor import numbered
from hcc_datasets.labelling.labels import LabelledTrace, read_labels
from hcc_datasets.labelling.scores import Ruler, score
from hcc_datasets.layouts.examples import Example
from hcc_datasets.traces.trace import parse_trace

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from fake_server import FakeServer

SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1)


def replayed(rows: list[LabelledTrace], path: Path) -> dict[str, str]:
    """Return the answer to each trace's prompt."""
    second, answers = {label["id"]: label for label in map(json.loads, path.read_text().splitlines())}, {}
    for row in rows:
        example, label = Example.of(row.trace), second[row.fields["id"]]
        ends = (row.trace.sentences[-1].end if label[name] < 0 else label[name] for name in ("earliest_end", "cut_end"))
        earliest, last = (replace(row, cut_end=end).last_kept + 1 for end in ends)
        prompt = numbered(parse_trace(example.question, example.response))
        answers[prompt] = json.dumps({"earliest": earliest, "last": last})
    return answers


def cleaned_at(share: float, rows: list[LabelledTrace], server: FakeServer) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "in.jsonl"), Path(scratch, "out")
        lines = (json.dumps({"question": row.trace.question, "response": row.trace.response}) for row in rows)
        source.write_text("\n".join(lines))
        command = ["clean", source, "--output", output, *server.flags, "--editor-share", str(share), "--num-proc", "1"]
        subprocess.run([sys.executable, "-m", "hcc_datasets", *command], check=True, capture_output=True)
        traces = [record["traces"][0] for record in pq.read_table(output / "records").to_pylist()]
    ends = [min((span["start"] for span in trace["deleted"]), default=sys.maxsize) for trace in traces]
    kept = [replace(row, cut_end=end).last_kept for row, end in zip(rows, ends, strict=True)]
    found: dict[str, object] = {"share": share}
    for name in ("all", "editor", "cutter"):
        chosen = [index for index, trace in enumerate(traces) if name in ("all", trace["decided_by"])]
        if chosen:
            scores = score([Ruler.of(rows[index]) for index in chosen], [kept[index] for index in chosen])
            early = round(scores["premature"] * len(chosen))
            found[name] = {"rows": len(chosen), "premature_rows": early, "recovered": scores["recovered"]}
    return found


def plot(results: list[dict], path: Path) -> None:
    left, right = plots.panels(2, width=8)
    left.plot(SHARES, [each["all"]["recovered"] for each in results], marker="o", color=plots.BLUE)
    right.plot(SHARES, [each["all"]["premature_rows"] for each in results], marker="o", color=plots.ORANGE)
    left.set(ylabel="Removable text that is removed", ylim=(0, 1))
    right.set(ylabel=f"Cut too early, of {results[0]['all']['rows']} traces", ylim=(0, None))
    left.yaxis.set_major_formatter("{x:.0%}")
    for axes in (left, right):
        axes.set(xlabel="Share sent to the simulated editor")
        axes.xaxis.set_major_formatter("{x:.0%}")
    path.write_bytes(plots.png(left))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("traces", "second_labels", "plot"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    rows, results = [row for row in read_labels([arguments.traces])[0] if row.fields["group"] == "long"], []
    with FakeServer() as server:
        server.reply = replayed(rows, arguments.second_labels).__getitem__
        for share in SHARES:
            results.append(cleaned_at(share, rows, server))
            print(json.dumps(results[-1]), flush=True)
        server.shutdown()
    plot(results, arguments.plot)


if __name__ == "__main__":
    main()
