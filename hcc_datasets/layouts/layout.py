"""Where the rows of one corpus keep their questions and traces.

Whatever depends on values is decided row by row, so that a row reads the same in any batch.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import is_chat, read_question
from hcc_datasets.layouts.column_names import ABOUT_A_ROW, PREFERENCES, unnumbered
from hcc_datasets.layouts.exchanges import Exchange, last_turns, read_value, with_ending, with_reply
from hcc_datasets.rows import Row, as_text, is_list, spell
from hcc_datasets.traces.delimiters import Parts, find_parts, is_tagged, quotes_tags
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.thinking import is_chain_of_thought

# Nemotron's `reasoning` column is not a trace. It says whether the row has one.
_FLAGS = {"on": True, "true": True, "off": False, "false": False}


@dataclass(frozen=True)
class Place:
    """A column of responses or, with `reply`, a column of bare reasoning and the column of its replies."""

    column: str
    reply: str | None = None
    is_reasoning: bool = False
    """Whether the column is known to hold reasoning, so that untagged text in it needs no other evidence."""

    def read(self, row: Row, question: object) -> Iterator[Exchange]:
        value = row[self.column]
        if self.reply is None or self.has_own_reply(row):
            for exchange in read_value(value, (self.column,), question):
                yield replace(exchange, is_reasoning=True) if self.is_reasoning else exchange
            return
        reply = row[self.reply]
        if _flag(value) is not None or is_chat(reply) or (isinstance(reply, str) and is_tagged(reply)):
            return
        if is_list(value):
            replies = reply if is_list(reply) and len(reply) == len(value) else [reply] * len(value)
            for index, (item, its_reply) in enumerate(zip(value, replies, strict=True)):
                yield with_reply(question, item, (self.column, index), its_reply)
        elif value is None or not str(value).strip():
            if isinstance(reply, str) or reply is None:
                yield Exchange(question, reply, (self.reply,), status=Status.NO_REASONING)
        else:
            yield with_reply(question, value, (self.column,), reply if isinstance(reply, str) else as_text(reply))

    def has_own_reply(self, row: Row) -> bool:
        """Whether the reasoning column holds a whole response. The other column may then be the gold answer."""
        parts = find_parts(value) if isinstance(value := row[self.column], str) else None
        return isinstance(parts, Parts) and bool(parts.reply)


@dataclass(frozen=True)
class Layout:
    questions: tuple[str, ...]
    """The columns that make up the question, for a response that has none of its own."""
    places: tuple[Place, ...]
    """The columns whose names say that they hold traces. The one that a trainer would use comes first."""
    others: tuple[str, ...] = ()
    """Columns that hold a trace in those rows where tags mark it as one."""
    trusted: tuple[str, ...] = ()
    """`response`, or the columns that the user named. Their untagged text is read even if another column has tags."""
    fallback: Place | None = None
    """Without `places`: the column to read in a row that has no reasoning tags anywhere."""

    def places_in(self, row: Row) -> tuple[Place, ...]:
        """Return the places of this row's traces. If no name says where they are, its own values do."""
        if self.places:
            return self.places
        marked = [name for name in self.others if _marked(row, name, None)]
        if len(marked) > 1:
            raise HCCError(
                f"The columns {' and '.join(marked)} each hold traces, and their names do not say which is trained "
                "on. Choose with response_column= (--response-column, which can be repeated)."
            )
        if marked:
            return (Place(marked[0]),)
        empty = [name for name in self.others if _is_blank(row[name]) and not ABOUT_A_ROW.fullmatch(name.lower())]
        if self.fallback and not self._is_reference(row, self.fallback.column, empty):
            return (self.fallback,)
        chats = [name for name in self.others if _holds_turns(row[name])]
        return tuple(map(Place, (chats or empty)[:1]))

    def question(self, row: Row) -> object:
        parts = [read_question(row[column]) for column in self.questions]
        if len(parts) < 2:
            return parts[0] if parts else None
        return "\n".join(part for part in parts if isinstance(part, str) and part)

    def exchanges(self, row: Row) -> list[Exchange]:
        """Return all responses of a row, each once."""
        question = self.question(row)
        found = [exchange for place in self.places_in(row) for exchange in place.read(row, question)]
        found = [exchange if exchange.is_turn else with_ending(exchange, row) for exchange in found]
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
        """Return the response that a trainer would use: a chat's last, or a list's first. `index` picks another."""
        return main_exchange(self.exchanges(row), index)

    def samples(self, row: Row, *, with_rejected: bool = False) -> list[Exchange]:
        """Return every separate response in the main column, its numbered siblings and the columns the user named."""
        found = self.exchanges(row)
        columns = {*self.trusted, *(exchange.path[0] for exchange in found[:1])}
        stems = {unnumbered(str(column)) for column in columns}
        columns |= {place.column for place in self.places if unnumbered(place.column) in stems}
        columns |= {place.column for place in self.places if with_rejected and place.column.lower() in PREFERENCES}
        replies = {place.reply for place in self.places_in(row) if place.column in columns}
        chosen = [
            each for each in found if each.path[0] in columns and (each is found[0] or each.path[0] not in replies)
        ]
        return last_turns(chosen) or [Exchange(None, None)]

    def describe(self, rows: Sequence[Row]) -> str:
        """Say in a sentence which columns are read in `rows`."""
        found = [exchange for row in rows for exchange in self.exchanges(row)]
        traces = [exchange for exchange in found if exchange.text and not exchange.status]
        places = dict.fromkeys(re.sub(r"\[\d+\]", "[]", spell(exchange.path)) for exchange in traces or found)
        replies = {place.reply: None for place in self.places if place.reply and place.column in places}
        questions = ["the user's turns"] if any(exchange.is_turn for exchange in traces) else []
        if self.questions and not (questions and all(exchange.is_turn for exchange in traces)):
            questions.append(" + ".join(self.questions))
        parts = {"traces": ", ".join(places or (place.column for place in self.places)), "replies": ", ".join(replies)}
        parts["questions"] = " and ".join(questions)
        return "; ".join(f"{what} in {where}" for what, where in parts.items() if where)

    def _is_reference(self, row: Row, column: str, empty: list[str]) -> bool:
        """Whether `column` is a `solution` that must not be cut, because another column may hold the traces.

        That is one which reads as a chain of thought, or one which is empty here and may not be in other rows.
        """
        if column.strip().lower() != "solution":
            return False
        texts = (row[name] for name in self.others if name != column and isinstance(row[name], str))
        return bool(empty) or any(map(is_chain_of_thought, texts))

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


def main_exchange(exchanges: Sequence[Exchange], index: int | None = None) -> Exchange:
    found = [exchange for exchange in exchanges if exchange.path[0] == exchanges[0].path[0]]
    if index is None:
        found, index = last_turns(found), 0
    return found[index] if -len(found) <= index < len(found) else Exchange(None, None)


def _is_blank(value: Any) -> bool:
    return value is None or (not value.strip() if isinstance(value, str) else is_list(value) and not len(value))


def _holds_turns(value: object) -> bool:
    """Whether a value is a chat or an API's response, and not a text or a list of texts."""
    return any(len(each.path) > 2 and isinstance(each.response, str) for each in read_value(value, ("",), None))


def _flag(value: object) -> bool | None:
    return None if is_list(value) else _FLAGS.get(str(value)[:8].strip().lower())


def _reply_of(exchange: Exchange) -> str:
    parts = find_parts(exchange.text)
    return (exchange.reply or (parts.reply if isinstance(parts, Parts) else "")).strip()


def _marked(row: Row, column: str, question: object) -> list[Exchange]:
    """Return the responses in a column that are marked as reasoning, by tags or by a field of their own."""
    found = read_value(row[column], (column,), question)
    return [each for each in found if not each.status and each.is_marked and not quotes_tags(each.text)]
