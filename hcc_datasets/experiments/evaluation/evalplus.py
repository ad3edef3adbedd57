"""Write samples for EvalPlus and read its results. EvalPlus runs the generated programs; this package never does."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.storage import write_lines
from hcc_datasets.traces.delimiters import reply_of

SAMPLES = "evalplus.jsonl"
# A fenced code block, such as "```python\nprint(1)\n```". The group is the code.
_BLOCK = re.compile(r"```[^\n`]*\n(.*?)```", re.S)


def as_sample(output: Entry) -> dict[str, str]:
    """Return an output as an EvalPlus sample, preferring the last code block that defines a function.

    MBPP+ on the Hub has task ids such as 2, which EvalPlus calls "Mbpp/2".
    """
    if not (task := str(output.get("task_id") or "")):
        raise HCCError("EvalPlus finds a task by its task_id, and these problems have none. Add that column.")
    reply = "" if output["truncated"] else reply_of(output["response"]) or ""
    blocks = _BLOCK.findall(reply) or [reply]
    solution = [*blocks[-1:], *(block for block in blocks if "def " in block)][-1]
    return {"task_id": f"Mbpp/{task}" if task.isdecimal() else task, "solution": solution}


def write_samples(path: Path, outputs: Iterable[Entry]) -> None:
    write_lines(path, map(as_sample, outputs))


def read_results(path: Path) -> Mapping[tuple[str, str], bool]:
    """Return whether each (task, solution) pair passed both the base tests and EvalPlus's added ones."""
    try:
        tasks = json.loads(path.read_bytes())["eval"]
        return {
            (task, each["solution"]): each["base_status"] == each["plus_status"] == "pass"
            for task, results in tasks.items()
            for each in results
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise HCCError(f"{path} is not a results file of EvalPlus 0.2 or later. Give its *eval_results.json.") from None
