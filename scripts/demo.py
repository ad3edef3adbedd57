"""Cut the sample traces with the shipped cutter and show what was deleted: python scripts/demo.py"""

from pathlib import Path

from datasets import Dataset
from rich.console import Console
from rich.text import Text

from hcc_datasets import hcc_cut

SAMPLES = Path(__file__).with_name("samples.jsonl")


def show(console: Console, row: dict) -> None:
    summary = row["hcc_status"]
    if summary == "cut":
        summary += f": {row['hcc_removed_tokens']} tokens removed, confidence {row['hcc_confidence']:.2f}"
    console.rule(summary)
    console.print(Text(row["question"] + "\n", style="bold"))
    original, end = row["response"], row["hcc_cut_end"]
    if end < 0:
        console.print(Text(original))
        return
    # A cut deletes one stretch of text, so the rest of the result matches the end of the original.
    resumes = len(original) - (len(row["hcc_response"]) - end)
    for mark, style, text in (
        ("  ", "", original[:end]),
        ("- ", "red", original[end:resumes]),
        ("  ", "", original[resumes:]),
    ):
        for line in Text(text.strip(), style=style).wrap(console, console.width - len(mark)):
            console.print(Text(mark, style=style) + line)


if __name__ == "__main__":
    terminal = Console()
    for cut in Dataset.from_json(str(SAMPLES)).map(hcc_cut, batched=True, load_from_cache_file=False):
        show(terminal, cut)
    terminal.print("\nLines marked - were deleted. Everything else is unchanged.")
