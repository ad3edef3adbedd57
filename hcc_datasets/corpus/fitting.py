"""`--max-length`: cut only the rows that do not fit a student's context, and only as far as they need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jinja2 import TemplateError

from hcc_datasets.columns.cuts import Cut, Prediction
from hcc_datasets.corpus.token_counts import count
from hcc_datasets.corpus.triage import Found, Key
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import parse_json
from hcc_datasets.layouts.conversation import Turn, conversation_of, with_inline_reasoning
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.layouts.rewriting import Edit, rewrite
from hcc_datasets.rows import Row
from hcc_datasets.traces.delimiters import Parts, find_parts
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.status import UNREADABLE, Status
from hcc_datasets.traces.trace import Trace

FITS, RESCUED, TOO_LONG = "fits", "rescued", "too_long"

Pairs = list[tuple[Found, Cut]]


class Candidate(NamedTuple):
    """A trace that may be cut anywhere from `earliest` on."""

    endings: Endings
    earliest: int


@dataclass(frozen=True)
class ChatTemplate:
    """Measures rows as a trainer would see them, under a tokenizer's chat template."""

    tokenizer: Any

    def __post_init__(self) -> None:
        if not self.tokenizer.chat_template:
            raise HCCError(
                "This tokenizer has no chat template, so the length of a training example is unknown. Give the "
                "tokenizer of the model's instruct version, or one that is saved with the template that you train with."
            )

    def length(self, layout: Layout, row: Row, cache: dict[Any, int] | None = None) -> int:
        """Return the tokens of the row's longest training example. `cache` saves measuring the same one twice."""
        cache, longest, tools = {} if cache is None else cache, 0, _tools_of(row)
        for exchange in layout.samples(row, with_rejected=True):
            is_renderable = not exchange.within and (exchange.text or exchange.is_turn)
            turns = conversation_of(layout, row, exchange) if is_renderable else []
            rendered = str(exchange.response) if exchange.text else ""
            key = tuple(text for turn in turns for text in turn.values()) or rendered
            if key not in cache:
                cache[key] = self._length_of(turns, tools) if turns else count(self.tokenizer, [rendered])
            longest = max(longest, cache[key])
        return longest

    def _length_of(self, turns: list[Turn], tools: Any) -> int:
        """Some templates drop the reasoning of the very turn that is trained on. It has to fit all the same."""
        last = next((turn for turn in reversed(turns) if turn["role"] == "assistant"), turns[-1])
        parts = find_parts(last["content"])
        inline = parts.block.of(last["content"]) if isinstance(parts, Parts) and parts.tagged else ""
        reasoning = (last.get("reasoning_content") or inline).strip()
        for spelling in (turns, list(map(with_inline_reasoning, turns))):
            if reasoning in (text := self._render(spelling, tools)):
                return count(self.tokenizer, [text])
        return count(self.tokenizer, [text, f"<think>\n{reasoning}\n</think>"])

    def _render(self, turns: list[Turn], tools: Any) -> str:
        try:
            return self.tokenizer.apply_chat_template(turns, tools=tools, tokenize=False)
        except TemplateError:
            # A template may refuse a system turn, or two turns of one role. Their text still takes room.
            *earlier, last = map(with_inline_reasoning, turns)
            prompt = {"role": "user", "content": "\n\n".join(turn["content"] for turn in earlier)}
            return self.tokenizer.apply_chat_template([prompt, {**last, "role": "assistant"}], tokenize=False)


def _tools_of(row: Row) -> list[Any] | None:
    """Return the tool definitions that trl would pass to the chat template."""
    tools = row.get("tools")
    tools = parse_json(tools) if isinstance(tools, str) else tools
    return [tool for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) and tools else None


def fit_row(
    template: ChatTemplate, max_length: int, layout: Layout, row: Row, pairs: Pairs, known: Mapping[Key, Prediction]
) -> tuple[Pairs, str]:
    """Delete as little as it takes to fit `max_length`. `pairs` holds the earliest cuts that the risk allows.

    Returns the new cuts, and whether the row fits as it is, is rescued or stays too long ("" if it has no text).
    """
    lengths: dict[Any, int] = {}

    def cut_at(chosen: Mapping[Any, int], status: Status) -> Pairs:
        return [(each, _cut_at(each, cut, chosen.get(each.key), known, status)) for each, cut in pairs]

    def fits(chosen: dict[Any, int]) -> bool:
        edits = [Edit(each.exchange, each.trace, cut.deleted) for each, cut in cut_at(chosen, Status.FITS)]
        return template.length(layout, {**row, **rewrite(row, edits).changed}, lengths) <= max_length

    if fits({}):
        return cut_at({}, Status.FITS), FITS if any(lengths.values()) else ""
    candidates = {
        each.key: Candidate(Endings(each.trace, cut.cut_probs), cut.last_kept(each.trace))
        for each, cut in pairs
        if cut.deleted and isinstance(each.trace, Trace)
    }
    chosen = _safest_fit(candidates, fits)
    return (cut_at(chosen, Status.FITS), RESCUED) if chosen else (cut_at({}, Status.DOES_NOT_FIT), TOO_LONG)


def _cut_at(
    found: Found, deepest: Cut, last_kept: int | None, known: Mapping[Key, Prediction], otherwise: Status
) -> Cut:
    if last_kept is not None and found.key and isinstance(found.trace, Trace):
        cut = Cut.after(last_kept, found.trace, *known[found.key])
        if cut.deleted:
            return replace(cut, risk_group=deepest.risk_group)
    # These statuses name a setting that could make the row fit.
    has_remedy = deepest.status in (Status.PROGRAMMING.value, Status.RISK_UNMEASURED.value)
    if deepest.status in UNREADABLE or (has_remedy and otherwise is Status.DOES_NOT_FIT):
        return deepest
    # Keep the probabilities, so that a later run with --reuse need not compute them.
    return replace(Cut.left_alone(otherwise, deepest.original), cut_probs=deepest.cut_probs)


def _safest_fit(candidates: Mapping[Any, Candidate], fits: Callable[[dict[Any, int]], bool]) -> dict[Any, int] | None:
    """Return the last sentence to keep in each trace, as late as `fits` allows, or None if no cuts are enough."""
    chosen = {key: candidate.earliest for key, candidate in candidates.items()}
    if not chosen or not fits(chosen):
        return None
    for key, (endings, earliest) in candidates.items():
        low, high = earliest, len(endings.trace.sentences) - 1
        # Most of a row's traces need no cut at all, so that is tried first.
        middle = high
        while low < high:
            ending = max(earliest, endings.settle(middle))
            if fits({**chosen, key: ending}):
                low, chosen[key] = middle, max(chosen[key], ending)
            else:
                high = middle - 1
            middle = (low + high + 1) // 2
    return chosen
