"""The answer-first statistic of Lee et al. (arXiv 2607.14552), as their released code computes it."""

import math
from typing import NamedTuple

from hcc_datasets.traces.answers.marked import last_box
from hcc_datasets.traces.delimiters import Parts
from hcc_datasets.traces.spans import Span

EARLY = 0.2
FRAGMENT = 40


class Position(NamedTuple):
    """`share` is pos(c): the offset of the first plain match in the think block, over the block's length."""

    source: str = "none"
    share: float = math.nan
    match: Span | None = None

    @property
    def is_first(self) -> bool:
        return self.share < EARLY


def published_position(response: str, parts: Parts, gold: str = "") -> Position:
    """Of `gold`, or without one, of the trace's own last box."""
    block = parts.block.of(response)
    box = None if gold else last_box(parts.reply) or last_box(block)
    if not (answer := box.text if box else gold):
        return Position()
    source, offset = "box" if box else "gold", block.find(answer)
    if offset < 0:
        return Position(source)
    return Position(source, offset / len(block), Span(offset, offset + len(answer)).shifted(parts.block.start))


def echoes_early(block: str, reference: str, question: str, *, fragment: int = FRAGMENT) -> bool:
    """Whether a verbatim fragment of the reference, which the question lacks, starts in the block's first fifth.

    A run of white space counts as one space, so that indentation alone is never a fragment. A reference of under half
    a fragment turns up by chance, and is never an echo.
    """
    block, reference, question = (" ".join(text.split()) for text in (block, reference, question))
    size = min(fragment, len(reference))
    early = block[: math.ceil(EARLY * len(block)) + size - 1]
    shared = _fragments(reference, size) & _fragments(early, size)
    # A fragment that is mostly the question's own signature, with a few letters more, is no echo either.
    asked = _fragments(question, size // 2) if shared else set()
    return size >= fragment // 2 and any(
        each[: size // 2] not in asked and each[-(size // 2) :] not in asked for each in shared
    )


def _fragments(text: str, size: int) -> set[str]:
    return {text[start : start + size] for start in range(len(text) - size + 1)}
