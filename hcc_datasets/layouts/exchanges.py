"""Read the responses in one cell: a text, a list of texts, a chat, or a chat rendered with its template."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hcc_datasets.rows import Address, is_list
from hcc_datasets.traces.delimiters import Parts, is_tagged
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace, find_sentences, parse_trace, read_parts

ROLE_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "value", "text")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
USERS = ("user", "human")
ASSISTANTS = ("assistant", "gpt", "model", "bot")

# The start of a chat rendered with the ChatML template, such as "<|im_start|>user".
_RENDERED = re.compile(r"\s*<\|im_start\|>(?:system|user)\b")
# One turn of such a chat, such as "<|im_start|>user\nHi<|im_end|>". The s1 corpus may open the assistant's turn with
# "<|im_start|>think", in which case "think" is part of the content.
_RENDERED_TURN = re.compile(r"<\|im_start\|>(?:(?=think\b)|(\w+)\s?)(.*?)(?:<\|im_end\|>|\Z)", re.S)
# The start of a chat that was saved as a JSON or Python string, such as '[{"role":'.
_SERIALISED = re.compile(r"""\s*\[\s*\{\s*["']\w+["']\s*:""")


@dataclass(frozen=True)
class Exchange:
    """A question and its response as the row stores them. Either may be missing or may not be text."""

    question: object
    response: object
    """The value at `path`, which holds the reasoning."""
    path: Address = ()
    reply: str | None = None
    """The reply, if it is stored separately from the reasoning."""
    within: Span | None = None
    """The span of the assistant's turn, if `response` is a whole rendered chat."""
    is_turn: bool = False
    status: Status | None = None
    """The reason to leave this response unchanged, if the layout alone shows one."""

    @property
    def text(self) -> str:
        if not isinstance(self.response, str):
            return ""
        return self.within.of(self.response) if self.within else self.response

    @property
    def is_marked(self) -> bool:
        """Return whether the text is marked as reasoning, by tags or by being stored apart from its reply."""
        return self.reply is not None or is_tagged(self.text)

    def parse(self) -> Trace | Status:
        return self.status or parse_trace(self.question, self.response, reply=self.reply, within=self.within)

    def parts(self) -> Parts | Status:
        return self.status or read_parts(self.response, reply=self.reply, within=self.within)

    def sentences(self) -> list[Span]:
        return [] if self.status else find_sentences(self.response, reply=self.reply, within=self.within)


def read_value(value: Any, path: Address, question: object) -> Iterator[Exchange]:
    """Yield the exchanges in one cell. `question` is used for responses that have no question in the cell."""
    if is_chat(value):
        yield from _read_chat(value, path, question)
    elif is_list(value):
        for index, item in enumerate(value):
            if is_list(item) and len(item) == 2 and not is_chat(item):
                yield Exchange(item[0], item[1], (*path, index, 1), is_turn=True)
            else:
                yield from read_value(item, (*path, index), question)
    elif isinstance(value, str) and _RENDERED.match(value):
        yield from _read_rendered(value, path)
    else:
        # A cut through a chat that was saved as a JSON string would break its quotes and brackets.
        yield Exchange(question, value, path, status=Status.NOT_TEXT if is_serialised(value) else None)


def read_question(value: Any) -> object:
    """Return the question in a prompt: the last user turn of a chat, or otherwise the value itself."""
    if is_chat(value):
        return next((_text(_content(turn)[1]) for turn in value[::-1] if _role(turn) in USERS), None)
    return value


def turn_texts(value: Any) -> list[object]:
    """Return the text of each turn of a chat, or an empty list if `value` is not a chat."""
    return [_text(_content(turn)[1]) for turn in value if is_turn(turn)] if is_chat(value) else []


def with_reply(question: object, reasoning: object, path: Address, reply: object) -> Exchange:
    return Exchange(question, reasoning, path, reply if isinstance(reply, str) else "")


def is_chat(value: Any) -> bool:
    return is_list(value) and any(map(_role, value))


def is_turn(value: object) -> bool:
    return bool(_role(value))


def is_serialised(value: object) -> bool:
    return isinstance(value, str) and bool(_SERIALISED.match(value))


def _read_chat(chat: Any, path: Address, question: object) -> Iterator[Exchange]:
    for index, turn in enumerate(chat):
        if _role(turn) in USERS:
            question = _text(_content(turn)[1])
        elif _role(turn) in ASSISTANTS:
            yield from (replace(found, is_turn=True) for found in _read_turn(turn, (*path, index), question))


def _read_turn(turn: Mapping[str, Any], path: Address, question: object) -> Iterator[Exchange]:
    key, content = _content(turn)
    texts = _chunks(content, (*path, key), "text")
    thoughts = _chunks(content, (*path, key), "thinking") if is_list(content) else []
    if len(thoughts) > 1 or (len(texts) > 1 and any(is_tagged(text) for _, text in texts)):
        yield Exchange(question, content, (*path, key), status=Status.REPEATED_TAGS)
        return
    reply = _text(content)
    inline = isinstance(reply, str) and is_tagged(reply)
    if thoughts and any(chunk.get("closed") is False for chunk in content if isinstance(chunk, Mapping)):
        reply = ""
    for name in REASONING_KEYS:
        thought = turn.get(name)
        # Skip a field that repeats reasoning already found. `rewrite` treats it as a copy and cuts it the same way.
        if isinstance(thought, str) and thought.strip() and all(thought != known for _, known in thoughts):
            thoughts.append(((*path, name), thought))
    for where, thought in thoughts:
        if not (inline and thought.strip() in str(reply)):
            yield with_reply(question, thought, where, reply)
    if len(texts) == 1 and (inline or not thoughts):
        yield Exchange(question, texts[0][1], texts[0][0])
    elif not thoughts:
        yield Exchange(question, content, (*path, key))


def _read_rendered(text: str, path: Address) -> Iterator[Exchange]:
    question = None
    for turn in _RENDERED_TURN.finditer(text):
        if turn[1] in USERS:
            question = turn[2]
        elif turn[1] in (None, *ASSISTANTS):
            yield Exchange(question, text, path, within=Span(*turn.span(2)), is_turn=True)


def _role(turn: object) -> str:
    if not isinstance(turn, Mapping):
        return ""
    return next((turn[key].lower() for key in ROLE_KEYS if isinstance(turn.get(key), str)), "")


def _content(turn: Mapping[str, Any]) -> tuple[str, Any]:
    return next(((key, turn[key]) for key in CONTENT_KEYS if turn.get(key) is not None), (CONTENT_KEYS[0], None))


def _chunks(content: Any, path: Address, kind: str) -> list[tuple[Address, str]]:
    """Return the texts of one kind in a turn's content: a string, or a list of `{"type": kind, kind: ...}`."""
    if isinstance(content, str):
        return [(path, content)]
    return [
        found
        for index, chunk in enumerate(content if is_list(content) else [])
        if isinstance(chunk, Mapping) and chunk.get("type") == kind
        for found in _chunks(chunk.get(kind), (*path, index, kind), "text")
    ]


def _text(content: object) -> object:
    return "".join(text for _, text in _chunks(content, (), "text")) if is_list(content) else content
