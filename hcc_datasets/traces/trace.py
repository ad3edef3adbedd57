"""Parse a response into a `Trace`: the sentences of its reasoning, its reply and its answer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from itertools import pairwise
from typing import Any, TypeVar

from hcc_datasets.rows import is_text
from hcc_datasets.traces.answers.marked import LONGEST_ANSWER, answer_block, last_box, last_statement
from hcc_datasets.traces.answers.spelling import is_mentioned
from hcc_datasets.traces.delimiters import Parts, find_parts
from hcc_datasets.traces.markup import MARKUP
from hcc_datasets.traces.sentences import is_finished, split_sentences
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.words import Words

Result = TypeVar("Result")
MAX_CHARACTERS = 500_000
MAX_SENTENCES = 20_000

# An answer made only of lower-case words: "given above"
_IN_WORDS = re.compile(r"[a-z]{2,}(?:,? [a-z]+)*")
# An answer counts as being at the end of the reasoning if at most this many characters follow it.
_LONGEST_AFTERWORD = 200
# These size the groups of `in_groups` at about eight batches. Each sentence needs memory for a hidden state however
# short it is, so it counts as extra characters.
_CHARACTERS_A_BUDGET_TOKEN = 40
_CHARACTERS_A_SENTENCE = 40


@dataclass(frozen=True)
class Trace:
    """A parsed response. All spans are character offsets into `response`."""

    question: str
    response: str
    sentences: list[Span]
    parts: Parts
    answer: str
    """The trace's own final answer, or an empty string if it does not mark one."""
    answer_block: range
    """The sentences that no cut may delete, because they hold the row's only answer."""

    @property
    def reply(self) -> str:
        return self.parts.reply

    @property
    def length(self) -> int:
        """Return the length of the reasoning in characters."""
        return self.sentences[-1].end - self.sentences[0].start

    @property
    def reasoning(self) -> str:
        return self.response[self.sentences[0].start : self.sentences[-1].end]

    @cached_property
    def remembered(self) -> dict[Callable[["Trace"], Any], Any]:
        return {}

    @cached_property
    def texts(self) -> list[str]:
        return [self.response[start:end] for start, end in self.sentences]

    @cached_property
    def words(self) -> Words:
        return Words.of(self.texts)

    @cached_property
    def with_markup(self) -> list[int]:
        """The sentences, apart from those of the answer's block, that hold markup. No repair may delete them."""
        ends, found = [sentence.end for sentence in self.sentences], set[int]()
        for match in MARKUP.finditer(self.response, self.sentences[0].start, ends[-1]):
            found.update(range(bisect_right(ends, match.start()), bisect_left(ends, match.end()) + 1))
        return sorted(found.difference(self.answer_block))

    @property
    def earliest_cut(self) -> int:
        """The first sentence that a cut may end on, since no markup would be deleted after it."""
        return max(self.with_markup, default=0)

    def pieces(self) -> list[str]:
        """Return the sentences as the backbone (the frozen language model) reads them.

        Each includes the white space before it, and CRLF line endings become LF.
        """
        edges = [self.sentences[0].start, *(sentence.end for sentence in self.sentences)]
        pieces = [self.response[start:end] for start, end in pairwise(edges)]
        return [piece.replace("\r\n", "\n") for piece in pieces] if "\r" in self.reasoning else pieces


def once_per_trace(compute: Callable[[Trace], Result]) -> Callable[[Trace], Result]:
    """Decorate a function of a trace, so that the features, the endings and the answer-first rules share its result."""

    @wraps(compute)
    def remembering(trace: Trace) -> Result:
        if remembering not in trace.remembered:
            trace.remembered[remembering] = compute(trace)
        return trace.remembered[remembering]

    return remembering


def find_sentences(response: object, *, reply: str | None = None, within: Span | None = None) -> list[Span]:
    """Return the sentences of the reasoning, even if it has no answer. An unreadable response gives an empty list."""
    reasoning = _read_reasoning(response, reply, within)
    return [] if isinstance(reasoning, Status) else reasoning[0]


def parse_trace(
    question: object, response: object, *, reply: str | None = None, within: Span | None = None
) -> Trace | Status:
    """Parse a row's question and response, or return the status that says why the row must be left alone.

    Pass `reply` if the response holds only the reasoning and the reply is stored separately. Pass `within` to read only
    that span of the response.
    """
    reasoning = _read_reasoning(response, reply, within)
    if isinstance(reasoning, Status):
        return reasoning
    sentences, parts = reasoning
    response = str(response)
    found = _find_answer(response, sentences, parts.reply)
    if not found:
        return Status.NO_ANSWER if parts.tagged or len(sentences) > 1 else Status.NO_REASONING
    answer, block = found
    if not parts.tagged:
        if len(block) == len(sentences):
            return Status.NO_REASONING
        # Without tags, the only sign that generation hit its token limit is that the text stops in mid-sentence.
        afterword = sentences[-1].end - sentences[block[-1]].end
        if afterword > _LONGEST_AFTERWORD and not is_finished(sentences[-1].of(response)):
            return Status.UNCLOSED
    return as_trace(question, response, sentences, parts, answer, block)


def as_trace(
    question: object, response: str, sentences: list[Span], parts: Parts, answer: str = "", block: range = range(0)
) -> Trace | Status:
    """Build a `Trace` from a parsed response, or return a status if the question is missing or too long."""
    # The OpenCodeReasoning corpus has a dash in place of the questions that it may not reprint.
    if not is_text(question) or str(question).strip() in ("", "-"):
        return Status.NO_PROMPT
    if len(str(question)) > MAX_CHARACTERS:
        return Status.TOO_LONG
    question = str(question).strip().replace("\r\n", "\n")
    return Trace(question, response, sentences, parts, answer[:LONGEST_ANSWER], block)


def in_groups(traces: Iterable[Trace], *, token_budget: int) -> Iterator[list[Trace]]:
    """Yield groups of consecutive traces.

    A group is large enough to fill several batches with inputs of similar length, and small enough to bound memory.
    """
    group: list[Trace] = []
    size = 0
    for trace in traces:
        group.append(trace)
        size += len(trace.question) + len(trace.response) + _CHARACTERS_A_SENTENCE * len(trace.sentences)
        if size >= _CHARACTERS_A_BUDGET_TOKEN * token_budget:
            yield group
            group, size = [], 0
    if group:
        yield group


def read_parts(response: object, *, reply: str | None = None, within: Span | None = None) -> Parts | Status:
    """Return the span of the reasoning in `response` and the reply, or a status. Arguments are as in `parse_trace`."""
    if response is None:
        return Status.MISSING
    if not isinstance(response, str):
        return Status.NOT_TEXT
    text = within.of(response) if within else response
    if len(text) + len(reply or "") > MAX_CHARACTERS:
        return Status.TOO_LONG
    if not is_text(text) or not is_text(reply or ""):
        return Status.NOT_TEXT
    if not text.strip():
        return Status.EMPTY
    parts = find_parts(text)
    if isinstance(parts, Status):
        return parts
    if reply is not None:
        # A server leaves the reply empty when the reasoning hits the token limit.
        if not reply.strip() and not parts.tagged:
            return Status.UNCLOSED
        parts = Parts(parts.block, parts.reply or reply.strip(), True)
    return replace(parts, block=parts.block.shifted(within.start)) if within else parts


def _read_reasoning(response: object, reply: str | None, within: Span | None) -> tuple[list[Span], Parts] | Status:
    parts = read_parts(response, reply=reply, within=within)
    if isinstance(parts, Status):
        return parts
    text = parts.block.of(str(response)).lstrip("\ufeff").strip()
    start = str(response).index(text, parts.block.start)
    sentences = split_sentences(text, start)
    if len(sentences) > MAX_SENTENCES:
        return Status.TOO_LONG
    return (sentences, parts) if sentences else Status.NO_REASONING


def _find_answer(response: str, sentences: list[Span], reply: str) -> tuple[str, range] | None:
    """Return the trace's answer and the sentences that must be kept to preserve it, or None if a cut could lose it."""
    reasoning = Span(sentences[0].start, sentences[-1].end)
    if (answer := last_box(reply)) or ((answer := last_statement(reply)) and not _IN_WORDS.fullmatch(answer.text)):
        return answer.text, range(0)
    box = last_box(reasoning.of(response))
    # Prefer a boxed answer in the reasoning to a reply that holds no value, such as "The answer is above".
    if answer and not box:
        return answer.text, range(0)
    answer = box or last_statement(reasoning.of(response))
    if answer and is_mentioned(answer.text[:LONGEST_ANSWER], reply):
        return answer.text, range(0)
    if box:
        return box.text, answer_block(response, sentences, box.span.shifted(reasoning.start))
    if reply:
        return "", range(0)
    # "The answer is ..." also introduces guesses, so it counts only near the end. The text after it is kept too.
    if answer and (span := answer.span.shifted(reasoning.start)).end >= reasoning.end - _LONGEST_AFTERWORD:
        return answer.text, range(answer_block(response, sentences, span).start, len(sentences))
    return None
