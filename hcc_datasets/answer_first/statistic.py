"""The answer-first statistic of Lee et al. (arXiv 2607.14552), as their released code computes it."""

import math
from typing import NamedTuple

from hcc_datasets.traces.answers.marked import last_box
from hcc_datasets.traces.delimiters import Parts
from hcc_datasets.traces.spans import Span

EARLY = 0.2
FRAGMENT = 40


class Position(NamedTuple):
    """Where the answer first occurs, as an exact string, in the reasoning.

    `share` is the paper's pos(c): the offset of that match divided by the length of the reasoning. `source` says what
    was looked for: "gold", "box" or "none".
    """

    source: str = "none"
    share: float = math.nan
    match: Span | None = None

    @property
    def is_first(self) -> bool:
        return self.share < EARLY


def published_position(response: str, parts: Parts, gold: str = "") -> Position:
    """Return where `gold` first occurs in the reasoning. Without `gold`, look for the trace's last boxed answer."""
    block = parts.block.of(response)
    box = None if gold else last_box(parts.reply) or last_box(block)
    if not (answer := box.text if box else gold):
        return Position()
    source, offset = "box" if box else "gold", block.find(answer)
    if offset < 0:
        return Position(source)
    return Position(source, offset / len(block), Span(offset, offset + len(answer)).shifted(parts.block.start))


def echoes_early(block: str, reference: str, question: str, *, fragment: int = FRAGMENT) -> bool:
    """Return whether the first fifth of the reasoning quotes the reference solution, with text not in the question.

    A quotation is `fragment` characters long, or the whole reference if that is shorter. A reference of under half that
    length never counts, because it can occur by chance. A run of white space counts as one space, so that indentation
    alone never matches.
    """
    block, reference, question = (" ".join(text.split()) for text in (block, reference, question))
    size = min(fragment, len(reference))
    early = block[: math.ceil(EARLY * len(block)) + size - 1]
    shared = _fragments(reference, size) & _fragments(early, size)
    # Ignore a fragment if either half is in the question, as when both contain the same function signature.
    asked = _fragments(question, size // 2) if shared else set()
    return size >= fragment // 2 and any(
        each[: size // 2] not in asked and each[-(size // 2) :] not in asked for each in shared
    )


def _fragments(text: str, size: int) -> set[str]:
    return {text[start : start + size] for start in range(len(text) - size + 1)}
