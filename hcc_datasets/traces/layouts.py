"""Find each row's question and response among a batch's columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hcc_datasets.errors import HCCError

Batch = Mapping[str, Any]


class Exchange(NamedTuple):
    """A question and its response as the row holds them, which need not be as text."""

    question: object
    response: object


@dataclass(frozen=True)
class PlainLayout:
    question: str | None
    response: str

    def read(self, batch: Batch) -> list[Exchange]:
        responses = _column(batch, self.response)
        questions = _column(batch, self.question) if self.question else [None] * len(responses)
        return [Exchange(*pair) for pair in zip(questions, responses, strict=True)]


@dataclass(frozen=True)
class ChatLayout:
    """The last assistant turn, which every trainer uses, and the user turn before it."""

    messages: str

    def read(self, batch: Batch) -> list[Exchange]:
        chats = _column(batch, self.messages)
        if any(_is_turn(chat) for chat in chats):
            raise _not_batched()
        filled = [chat for chat in chats if chat is not None and not (_is_list(chat) and len(chat) == 0)]
        if filled and not any(_is_list(chat) and any(map(_is_turn, chat)) for chat in filled):
            raise HCCError(
                f"The column {self.messages!r} does not hold lists of turns with a 'role' and a 'content'. "
                "Convert it to those, or name text columns with question_column= and response_column=."
            )
        return [self._exchange(chat) for chat in chats]

    @staticmethod
    def _exchange(chat: Any) -> Exchange:
        asked, exchange = None, Exchange(None, None)
        for turn in filter(_is_turn, chat if _is_list(chat) else []):
            role = str(turn["role"]).lower()
            if role == "user":
                asked = turn.get("content")
            elif role == "assistant":
                exchange = Exchange(asked, turn.get("content"))
        return exchange


@dataclass(frozen=True)
class Columns:
    """The columns that a user named. The others are looked for under their usual names, in any letter case."""

    question: str | None = None
    response: str | None = None
    messages: str | None = None

    def __post_init__(self) -> None:
        if self.messages and (self.question or self.response):
            raise HCCError("messages_column= names the question and the response. Leave the other column options out.")

    def read(self, batch: Batch, *, needs_question: bool = True) -> list[Exchange]:
        if not isinstance(batch, Mapping):
            raise HCCError(
                f"Expected a batch of columns, not a {type(batch).__name__}. "
                "Call ds.with_format(None).map(..., batched=True)."
            )
        return self._layout(list(batch), needs_question).read(batch)

    def _layout(self, names: list[str], needs_question: bool) -> PlainLayout | ChatLayout:
        for name in (self.question, self.response, self.messages):
            if name and name not in names:
                raise HCCError(f"There is no column {name!r}. Name one of: {', '.join(names)}.")
        if self.messages:
            return ChatLayout(self.messages)
        question = self.question or _find("question", names)
        response = self.response or _find("response", names)
        if question and response:
            return PlainLayout(question, response)
        if not self.response and (messages := _find("messages", names)):
            return ChatLayout(messages)
        if response and not needs_question:
            return PlainLayout(None, response)
        raise HCCError(
            f"Found no {'question' if response else 'trace'} among the columns {', '.join(names)}. Expected 'question' "
            "and 'response', or 'messages'. Rename yours, or name them with question_column= and response_column=, or "
            "messages_column=, as in HCCCutter(question_column='problem', response_column='solution')."
        )


def _find(wanted: str, names: Iterable[str]) -> str | None:
    matches = [name for name in names if name.strip().lower() == wanted]
    if wanted in matches:
        return wanted
    if len(matches) > 1:
        raise HCCError(f"The columns {' and '.join(matches)} could each be the {wanted}. Choose with {wanted}_column=.")
    return matches[0] if matches else None


def _column(batch: Batch, name: str) -> Any:
    values = batch[name]
    if not _is_list(values):
        raise _not_batched()
    return values


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _is_turn(value: object) -> bool:
    return isinstance(value, Mapping) and "role" in value


def _not_batched() -> HCCError:
    return HCCError("Got one row where a batch was expected. Pass batched=True, as in ds.map(hcc_cut, batched=True).")
