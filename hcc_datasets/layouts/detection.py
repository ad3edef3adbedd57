"""Work out a corpus's layout from its column names, and from any columns that the user named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.column_names import (
    BARE_REASONINGS,
    CHATS,
    HOW_TO_NAME,
    NEVER_TRACES,
    PREFERENCES,
    REASONINGS,
    REQUESTS,
    TRACE_LIKE,
    TRACES,
    find_columns,
    question_columns,
    replies_to,
)
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.layout import Layout, Place
from hcc_datasets.rows import Row
from hcc_datasets.traces.status import UNREADABLE, Status


@dataclass(frozen=True)
class Columns:
    """The columns that a user named. The others are looked for under their usual names, in any letter case."""

    question: str | None = None
    responses: tuple[str, ...] = ()
    reasoning: str | None = None
    trace_index: int | None = None
    """Which trace to take from a column that holds several."""
    gold: str | None = None

    @classmethod
    def of(
        cls,
        question_column: str | None = None,
        response_column: str | Sequence[str] | None = None,
        reasoning_column: str | None = None,
        trace_index: int | None = None,
        gold_column: str | None = None,
    ) -> "Columns":
        """Build from the arguments that the map functions and the commands share."""
        responses = (response_column,) if isinstance(response_column, str) else tuple(response_column or ())
        return cls(question_column, responses, reasoning_column, trace_index, gold_column)

    def __post_init__(self) -> None:
        if not isinstance(self.trace_index, int | None):
            raise HCCError(f"trace_index is a position such as 0 or -1, not {self.trace_index!r}.")
        if self.reasoning and len(self.responses) > 1:
            raise HCCError("A reasoning column has one reply. Name only that one as the response column.")
        if self.gold and self.gold in (*self.responses, self.reasoning):
            raise HCCError(f"The column {self.gold!r} cannot be both the gold answer and the response. Name another.")

    def read(self, rows: Sequence[Row], *, needs_question: bool = True) -> list[Exchange]:
        """Return each row's main exchange."""
        if not rows:
            return []
        layout = self.detect(rows, needs_question=needs_question)
        return [layout.main(row, self.trace_index) for row in rows]

    def detect(self, rows: Sequence[Row], *, needs_question: bool = True) -> Layout:
        """Return the layout, which depends on the column names alone. `rows` are only checked against it."""
        names = list(rows[0])
        for name in (self.question, self.reasoning, self.gold, *self.responses):
            if name and name not in names:
                raise HCCError(f"There is no column {name!r}. Name one of: {', '.join(names)}.")
        named = (*self.responses, *filter(None, [self.reasoning]))
        candidates = [name for name in names if name != self.gold]
        questions = (self.question,) if self.question else question_columns([n for n in candidates if n not in named])
        free = [name for name in candidates if name not in questions and not NEVER_TRACES.fullmatch(name.lower())]
        places = self._named_places(candidates) or _usual_places(free)
        taken = [name for place in places for name in (place.column, place.reply)]
        chats = [place.column for place in places if place.column.lower() in CHATS] or find_columns(free, *CHATS)
        layout = Layout(
            questions=questions or tuple((chats or find_columns(free, *REQUESTS))[:1]),
            places=tuple(places),
            others=() if named else tuple(name for name in free if name not in taken),
            trusted=named or tuple(find_columns(free, "response")),
            fallback=None if places else _fallback(names, free),
        )
        _check(layout, rows, needs_question=needs_question)
        return layout

    def _named_places(self, names: list[str]) -> list[Place]:
        if self.reasoning and self.responses:
            return [Place(self.reasoning, self.responses[0]), Place(self.responses[0])]
        if self.reasoning:
            return [_pair(self.reasoning, names) or Place(self.reasoning, is_reasoning=True)]
        return [_pair(name, names) or Place(name) for name in self.responses]


def _pair(column: str, names: Sequence[str]) -> Place | None:
    replies = find_columns(names, *replies_to(column))
    return Place(column, replies[0]) if replies else None


def _usual_places(names: list[str]) -> list[Place]:
    """Return the places in the order of `TRACES`, with a reasoning column just before the column of its replies."""
    reasonings = dict.fromkeys([*find_columns(names, *REASONINGS), *sorted(names)])
    pairs = [pair for column in reasonings if (pair := _pair(column, names))]
    is_preferences = len(find_columns(names, *PREFERENCES)) == len(PREFERENCES)
    places = []
    for column in find_columns(names, *(name for name in TRACES if is_preferences or name not in PREFERENCES)):
        places += [*(pair for pair in pairs if pair.reply == column), Place(column)]
    return places + [pair for pair in pairs if pair not in places]


def _fallback(names: list[str], free: list[str]) -> Place | None:
    if found := find_columns(free, *BARE_REASONINGS):
        return Place(found[0], is_reasoning=True)
    if found := [name for name in free if TRACE_LIKE.fullmatch(name.strip().lower())]:
        return Place(found[0])
    # LIMO keeps its traces in `solution`, which in most other corpora is a reference solution.
    is_like_limo = find_columns(names, "question") and find_columns(names, "answer")
    return next(map(Place, find_columns(free, "solution")), None) if is_like_limo else None


def _check(layout: Layout, rows: Sequence[Row], *, needs_question: bool) -> None:
    """Refuse a layout that fits none of `rows`. Rows that are merely empty show nothing, and pass."""
    names = ", ".join(rows[0])
    if not any(map(layout.places_in, rows)):
        texts = [name for name in layout.others if any(isinstance(row[name], str) for row in rows)]
        hint = f" Without reasoning tags, {' or '.join(texts)} could as well be a reference or a note." if texts else ""
        raise HCCError(f"Found no trace among the columns {names}.{hint} Name yours with {HOW_TO_NAME}.")
    found = (exchange for row in rows for exchange in layout.exchanges(row) if exchange.response is not None)
    objects, has_question = [], bool(layout.questions) or not needs_question
    has_text = False
    for exchange in found:
        has_question |= exchange.is_turn or exchange.status is Status.UNKNOWN_MARKUP
        if isinstance(exchange.response, Mapping):
            objects.append(exchange)
        elif has_question:
            return
        else:
            has_text = True
    if objects and not has_text:
        raise HCCError(
            f"The column {objects[0].path[0]!r} holds neither text nor turns with a 'role' and a 'content'. "
            f"Convert it to one of those, or name other columns with {HOW_TO_NAME}."
        )
    if has_text:
        raise HCCError(f"Found no question among the columns {names}. Name it with {HOW_TO_NAME}.")


def check_readable(statuses: Mapping[str, int]) -> None:
    """Raise an error if the statuses of a run's rows show that none of them could be read."""
    if statuses and statuses.keys() <= UNREADABLE:
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        what, flag = ("question", "question") if Status.NO_PROMPT.value in statuses else ("trace as text", "response")
        raise HCCError(
            f"No row could be read ({counts}): the chosen columns hold no {what}. Name the right column with "
            f"--{flag}-column."
        )
