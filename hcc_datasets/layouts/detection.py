"""Detect which columns of a corpus hold its questions and traces.

Column names are tried first, so to support a new corpus, add its names here. Anything that depends on the values is
decided row by row, so that a row is read the same way in any batch.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.exchanges import Exchange, is_chat, is_serialised, read_question, read_value, with_reply
from hcc_datasets.rows import Row, is_list, spell
from hcc_datasets.traces.delimiters import Parts, find_parts, is_tagged, quotes_tags
from hcc_datasets.traces.status import Status

QUESTIONS = ("question", "problem", "instruction", "prompt", "query", "user", "input")
CHATS = ("conversations", "messages", "conversation")
# Column name patterns, in a trainer's order of preference:
# trl prefers `conversations`, and then `completion`, to `messages`.
TRACES = (
    "response",
    "conversations",
    "completion",
    "messages",
    "conversation",
    "output",
    "generated_solution",
    "generations?",
    "responses",
    "completions",
    r"r1_solution_\d+",
    "history",
)
_REPLIES = ("response", "completion", "output", "content", "final", "attempt", "solution", "answer")
# A column of bare reasoning, and the columns that may hold its reply.
REASONINGS = {
    "deepseek_thinking_trajectory": ("deepseek_attempt",),
    "gemini_thinking_trajectory": ("gemini_attempt",),
    "thinking_trajectories": ("attempt",),
    "deepseek_reasoning": ("deepseek_solution",),
    "analysis": ("final",),
    "reasoning_content": _REPLIES,
    "thinking": _REPLIES,
    "reasoning": _REPLIES,
}
# Ambiguous names, read as untagged traces only if no other trace is found, and the other columns that each requires.
LAST_RESORTS = {"solution": ("question", "answer"), "reasoning_content": (), "thinking": (), "reasoning": ()}
# Nemotron's `reasoning` column is a flag that says whether the row has a trace.
_FLAGS = {"on": True, "true": True, "off": False, "false": False}
# Columns that hold system prompts or this package's own output, such as "system_prompt" or "hcc_response".
_NEVER_TRACES = re.compile(r"system.*|developer|(?:hcc|afr)_.*")
_NAME_THEM = "question_column= and response_column= (--question-column and --response-column)"


@dataclass(frozen=True)
class Place:
    """A column that holds responses. If `reply` names another column, it holds only their reasoning."""

    column: str
    reply: str | None = None

    def read(self, row: Row, question: object) -> Iterator[Exchange]:
        value = row[self.column]
        if self.reply is None:
            yield from read_value(value, (self.column,), question)
            return
        reply = row[self.reply]
        if _flag(value) is not None or is_chat(reply) or (isinstance(reply, str) and is_tagged(reply)):
            return
        if is_list(value):
            replies = reply if is_list(reply) and len(reply) == len(value) else [reply] * len(value)
            for index, (item, its_reply) in enumerate(zip(value, replies, strict=True)):
                yield with_reply(question, item, (self.column, index), its_reply)
        elif value is None or not str(value).strip():
            yield Exchange(question, reply, (self.reply,), status=Status.NO_REASONING)
        else:
            yield with_reply(question, value, (self.column,), reply)


@dataclass(frozen=True)
class Layout:
    questions: tuple[str, ...]
    """The columns that make up the question. A response inside a chat uses the user's turn instead."""
    places: tuple[Place, ...]
    """The columns that hold traces. The one that a trainer would use comes first."""
    others: tuple[str, ...] = ()
    """The remaining columns. Their text counts as a trace only where tags or a reasoning field mark it as one."""
    trusted: tuple[str, ...] = ()
    """Columns whose untagged text counts as a trace even if the row also has a tagged trace."""

    def question(self, row: Row) -> object:
        parts = [read_question(row[column]) for column in self.questions]
        if len(parts) < 2:
            return parts[0] if parts else None
        return "\n".join(part for part in parts if isinstance(part, str) and part)

    def exchanges(self, row: Row) -> list[Exchange]:
        """Return every response in a row with its question. Each position in the row is listed once."""
        question = self.question(row)
        found = [exchange for place in self.places for exchange in place.read(row, question)]
        # A prompt that is a chat can hold earlier answers.
        others = [*self.others, *(column for column in self.questions if is_chat(row[column]))]
        found += [exchange for column in others for exchange in _marked(row, column, question)]
        unique: dict[object, Exchange] = {}
        for exchange in found:
            unique.setdefault((exchange.path, exchange.within), exchange)
        marked = [exchange for exchange in found if exchange.is_marked]
        is_off = any(_flag(row[name]) is False for name in row if name.lower() == "reasoning")
        return [
            replace(exchange, status=Status.NO_REASONING) if self._is_reply(exchange, marked, is_off) else exchange
            for exchange in unique.values()
        ]

    def main(self, row: Row, index: int | None = None) -> Exchange:
        """Return the response that a trainer would use: a chat's last or a list's first, or the one at `index`."""
        found = self.exchanges(row)
        found = [exchange for exchange in found if exchange.path[0] == found[0].path[0]]
        if index is None:
            index = -1 if found and found[0].is_turn else 0
        return found[index] if -len(found) <= index < len(found) else Exchange(None, None)

    def describe(self, rows: Sequence[Row]) -> str:
        """Return a phrase that says where `rows` keep their traces and questions."""
        found = [exchange for row in rows for exchange in self.exchanges(row)]
        traces = [exchange for exchange in found if exchange.text and not exchange.status]
        places = dict.fromkeys(re.sub(r"\[\d+\]", "[]", spell(exchange.path)) for exchange in traces)
        questions = ["the user's turns"] if any(exchange.is_turn for exchange in traces) else []
        if self.questions and not (questions and all(exchange.is_turn for exchange in traces)):
            questions.append(" + ".join(self.questions))
        where = ", ".join(places or (place.column for place in self.places))
        return f"traces in {where}" + (f"; questions in {' and '.join(questions)}" if questions else "")

    def _is_reply(self, exchange: Exchange, marked: list[Exchange], is_off: bool) -> bool:
        """Return whether untagged text is a plain reply or a reference solution rather than a trace.

        It is if the row marks its reasoning elsewhere (`marked`) or says that it has none (`is_off`). Text in a trusted
        column stays a trace, unless it only repeats the reply of a marked trace.
        """
        is_untagged_text = not exchange.status and exchange.text.strip() and not exchange.is_marked
        if not is_untagged_text or not (marked or is_off):
            return False
        if exchange.path[0] in self.trusted and not exchange.is_turn and not is_off:
            return exchange.text.strip() in map(_reply_of, marked)
        return True


@dataclass(frozen=True)
class Columns:
    """The columns that a user named. The others are looked for under their usual names, in any letter case."""

    question: str | None = None
    responses: tuple[str, ...] = ()
    reasoning: str | None = None
    trace_index: int | None = None
    """Which trace to take from a column that holds several."""

    @classmethod
    def of(
        cls,
        question_column: str | None = None,
        response_column: str | Sequence[str] | None = None,
        reasoning_column: str | None = None,
        trace_index: int | None = None,
    ) -> "Columns":
        """Build from the arguments that the map functions and the commands share."""
        responses = (response_column,) if isinstance(response_column, str) else tuple(response_column or ())
        return cls(question_column, responses, reasoning_column, trace_index)

    def read(self, rows: Sequence[Row], *, needs_question: bool = True) -> list[Exchange]:
        """Return each row's main exchange."""
        if not rows:
            return []
        layout = self.detect(rows, needs_question=needs_question)
        return [layout.main(row, self.trace_index) for row in rows]

    def __post_init__(self) -> None:
        if not isinstance(self.trace_index, int | None):
            raise HCCError(f"trace_index must be a position such as 0 or -1, not {self.trace_index!r}.")
        if self.reasoning and len(self.responses) > 1:
            raise HCCError("A reasoning column pairs with one reply column. Name only that one as the response column.")

    def detect(self, rows: Sequence[Row], *, needs_question: bool = True) -> Layout:
        """Return the layout of a corpus, given a sample of at least one of its rows."""
        names = list(rows[0])
        for name in (self.question, self.reasoning, *self.responses):
            if name and name not in names:
                raise HCCError(f"There is no column {name!r}. Name one of: {', '.join(names)}.")
        named = (*self.responses, *filter(None, [self.reasoning]))
        questions = (
            (self.question,) if self.question else question_columns([name for name in names if name not in named])
        )
        free = [name for name in names if name not in questions and not _NEVER_TRACES.fullmatch(name.lower())]
        places = self._named_places(names) or _usual_places(free) or _guess_places(names, free, rows)
        taken = [name for place in places for name in (place.column, place.reply)]
        chats = [place.column for place in places if place.column.lower() in CHATS]
        layout = Layout(
            questions=questions or tuple(chats[:1]),
            places=tuple(places),
            others=() if named else tuple(name for name in free if name not in taken),
            trusted=named or tuple(_find(names, "response")),
        )
        _check(layout, rows, needs_question=needs_question)
        return layout

    def _named_places(self, names: list[str]) -> list[Place]:
        if self.reasoning and self.responses:
            return [Place(self.reasoning, self.responses[0]), Place(self.responses[0])]
        return [_pair(name, names) or Place(name) for name in ([self.reasoning] if self.reasoning else self.responses)]


def _find(names: Sequence[str], *patterns: str) -> list[str]:
    """Return the column names that match `patterns`, in the order of the patterns."""
    found = []
    for pattern in patterns:
        matches = sorted(name for name in names if re.fullmatch(pattern, name.strip().lower()))
        spellings = {name.strip().lower() for name in matches}
        if len(spellings) < len(matches) and pattern not in matches:
            raise HCCError(
                f"The columns {' and '.join(matches)} could each be the {pattern}. Choose with {_NAME_THEM}."
            )
        found += [pattern] if pattern in matches else matches
    return found


def question_columns(names: list[str]) -> tuple[str, ...]:
    found = next(filter(None, (_find(names, name) for name in QUESTIONS)), [])
    # Alpaca's question is its instruction and its input.
    return tuple(found + _find(names, "input") if found == _find(names, "instruction") != [] else found)


def _pair(column: str, names: Sequence[str]) -> Place | None:
    replies = _find(names, *REASONINGS.get(column.strip().lower(), ()))
    return Place(column, replies[0]) if replies else None


def _usual_places(names: list[str]) -> list[Place]:
    """Return the trace columns with well-known names. A reasoning column comes just before its reply's column."""
    pairs = [pair for column in _find(names, *REASONINGS) if (pair := _pair(column, names))]
    places = []
    for column in _find(names, *TRACES):
        places += [*(pair for pair in pairs if pair.reply == column), Place(column)]
    for pair in pairs:
        if pair not in places:
            places.append(pair)
    return places


def _guess_places(names: list[str], free: list[str], rows: Sequence[Row]) -> list[Place]:
    marked = [name for name in free if any(_marked(row, name, None) for row in rows)]
    if len(marked) > 1:
        raise HCCError(
            f"The columns {' and '.join(marked)} each hold traces, and their names do not show which one to use. "
            "Choose with response_column= (--response-column, which can be repeated)."
        )
    resorts = [name for name, beside in LAST_RESORTS.items() if all(_find(names, other) for other in beside)]
    if found := marked or _find(free, *resorts) or [name for name in free if is_chat(rows[0][name])][:1]:
        return [Place(found[0])]
    texts = [name for name in free if any(isinstance(row[name], str) for row in rows)]
    hint = f" Without reasoning tags, {' or '.join(texts)} could as well be a reference or a note." if texts else ""
    raise HCCError(f"Found no trace among the columns {', '.join(names)}.{hint} Name yours with {_NAME_THEM}.")


def _marked(row: Row, column: str, question: object) -> list[Exchange]:
    """Return the responses in a column that are marked as reasoning, by tags or by a field of their own."""
    found = read_value(row[column], (column,), question)
    return [each for each in found if not each.status and each.is_marked and not quotes_tags(each.text)]


def _check(layout: Layout, rows: Sequence[Row], *, needs_question: bool) -> None:
    found = [exchange for row in rows for exchange in layout.exchanges(row) if exchange.response is not None]
    if found and all(is_serialised(each.response) or isinstance(each.response, dict) for each in found):
        raise HCCError(
            f"The column {found[0].path[0]!r} holds neither text nor lists of turns with a 'role' and a 'content'. "
            f"Convert it to those (with json.loads, if they are saved as strings), or name others with {_NAME_THEM}."
        )
    if needs_question and not layout.questions and not any(exchange.is_turn for exchange in found):
        raise HCCError(f"Found no question among the columns {', '.join(rows[0])}. Name it with {_NAME_THEM}.")


def _flag(value: object) -> bool | None:
    return None if is_list(value) else _FLAGS.get(str(value)[:8].strip().lower())


def _reply_of(exchange: Exchange) -> str:
    parts = find_parts(exchange.text)
    return (exchange.reply or (parts.reply if isinstance(parts, Parts) else "")).strip()
