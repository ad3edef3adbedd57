"""Read a corpus in any layout as plain examples: a question, and a response that includes its reasoning."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.gold import describe_columns, find_gold, find_solution
from hcc_datasets.rows import Row, as_text, batched
from hcc_datasets.traces.delimiters import in_think_tags
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

_KEPT_COLUMNS = ("problem_id", "generator", "source", "domain")


@dataclass(frozen=True)
class Example:
    question: str
    response: str
    gold: str
    """The known correct answer, or "" if the row has none."""
    solution: str
    labels: dict[str, str]
    """The values of the columns that say where the example comes from, such as `source`."""

    @classmethod
    def of(cls, trace: Trace) -> "Example":
        """Return a trace as a question and one response, whichever layout it came from."""
        response = in_think_tags(trace.reasoning, trace.reply) if trace.reply else trace.reasoning
        return cls(trace.question, response, "", "", {})

    @property
    def id(self) -> str:
        return digest_of([self.question, self.response, str(len(self.response))])

    def row(self, response: str | None = None) -> dict[str, str]:
        return {**self.labels, "question": self.question, "response": response or self.response, "gold": self.gold}


def read_examples(
    rows: Iterable[Row], columns: Columns, say: Callable[[str], None]
) -> tuple[list[Example], Counter[str]]:
    """Return each row's main trace as an example, and the counts by status of rows with no usable trace or question."""
    examples, left_out = [], Counter[str]()
    for number, batch in enumerate(batched(rows)):
        layout = columns.detect(batch)
        if not number:
            say(f"Found {describe_columns(layout, batch, columns.gold)}.")
        for row in batch:
            exchange = layout.main(row, columns.trace_index)
            parts, question = exchange.parts(), as_text(exchange.question)
            if isinstance(parts, Status) or question in ("", "-"):
                left_out[(parts if isinstance(parts, Status) else Status.NO_PROMPT).value] += 1
                continue
            inline = exchange.reply is None
            response = exchange.text if inline else in_think_tags(parts.block.of(str(exchange.response)), parts.reply)
            labels = {name: as_text(row[name]) for name in _KEPT_COLUMNS if as_text(row.get(name))}
            gold = find_gold(row, layout, columns.gold).text
            examples.append(Example(question, response, gold, find_solution(row, layout), labels))
    if not examples:
        raise HCCError(f"No row holds a finished trace ({counted(left_out)}). Check the columns with `hcc audit`.")
    return examples, left_out


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
