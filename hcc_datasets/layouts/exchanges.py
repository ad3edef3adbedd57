"""Read the responses out of one value: a text, a list of texts, a chat, or an API's response."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hcc_datasets.layouts.chats import (
    ASSISTANTS,
    CALL_TYPE,
    REASONING_KEYS,
    USERS,
    Text,
    calls_a_tool,
    content_of,
    has_call_field,
    is_chat,
    is_reasoning_item,
    is_serialised,
    is_turn,
    parse_json,
    role_of,
    text_of,
    texts_in,
    texts_of_item,
)
from hcc_datasets.rows import Address, is_list, is_text
from hcc_datasets.traces.delimiters import Parts, is_tagged
from hcc_datasets.traces.markup import CONTROL_TOKEN, PLAIN_SEPARATOR, TOOL_CALL, ends_in_tool_call
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.thinking import is_chain_of_thought
from hcc_datasets.traces.trace import Trace, find_sentences, parse_trace, read_parts

# The start of a chat that is rendered as ChatML: "<|im_start|>user"
_RENDERED = re.compile(r"\s*<\|im_start\|>(?:system|user)\b")
# One turn of it: "<|im_start|>user\nHi<|im_end|>". s1 may start the assistant's turn with its think marker, which is
# then part of the content.
RENDERED_TURN = re.compile(r"<\|im_start\|>(?:(?=think\b)|(\w+)\s?)(.*?)(?:<\|im_end\|>|\Z)", re.S)
# The keys under which API responses, batch files and saved chats keep what was said.
_ENVELOPE_KEYS = ("body", "response", "choices", "message", "messages", "conversations", "output", "candidates")
_ERROR_KEYS = ("error", "status_code")
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason")


@dataclass(frozen=True)
class Exchange:
    """A question and its response as the row holds them. Neither has to be text."""

    question: object
    response: object
    """The value at `path`, which holds the reasoning."""
    path: Address = ()
    reply: str | None = None
    """The reply, if it has a field of its own."""
    within: Span | None = None
    """The assistant's turn, if `response` is a whole rendered chat."""
    chat: Address | None = None
    """The chat that this is a turn of."""
    status: Status | None = None
    """Why it is left alone, if the layout already says so."""
    json_string: Address | None = None
    """The string that `path` leads into, if the response is stored inside a JSON string."""
    is_reasoning: bool = False
    """Whether its column's name says that it is reasoning, although it has neither tags nor a reply."""
    calls_tool: bool = False
    is_truncated: bool = False

    @property
    def is_turn(self) -> bool:
        return self.chat is not None

    @cached_property
    def text(self) -> str:
        if not isinstance(self.response, str):
            return ""
        return self.within.of(self.response) if self.within else self.response

    @cached_property
    def is_marked(self) -> bool:
        """Whether tags or a field of its own say that this is reasoning."""
        return self.reply is not None or is_tagged(self.text)

    def read(self) -> Trace | Status:
        """Take the response apart, whether or not it may be changed."""
        return self.status or parse_trace(self.question, self.response, reply=self.reply, within=self.within)

    def parse(self, *, needs_evidence: bool = True) -> Trace | Status:
        """Return the trace if we understand it well enough to delete from it, or else the reason why not.

        With `needs_evidence`, untagged text must also read as a chain of thought.
        """
        trace = self.read()
        reply = trace.reply if isinstance(trace, Trace) else self.reply or ""
        if self.calls_tool or TOOL_CALL.search(reply) or ends_in_tool_call(self.text):
            return Status.TOOL_CALL
        if isinstance(trace, Status):
            return trace
        if trace.parts.tagged:
            # A control token inside the reasoning may be the end of the turn, or a closing tag that we do not know.
            return Status.UNKNOWN_MARKUP if trace.with_markup and CONTROL_TOKEN.search(trace.reasoning) else trace
        if trace.with_markup or PLAIN_SEPARATOR.search(trace.reasoning):
            return Status.UNKNOWN_MARKUP
        if self.is_truncated:
            return Status.UNCLOSED
        is_reasoning = not needs_evidence or self.is_reasoning or is_chain_of_thought(trace.reasoning)
        return trace if is_reasoning else Status.NO_REASONING

    def parts(self) -> Parts | Status:
        return self.status or read_parts(self.response, reply=self.reply, within=self.within)

    def sentences(self) -> list[Span]:
        return [] if self.status else find_sentences(self.response, reply=self.reply, within=self.within)


def read_value(value: Any, path: Address, question: object) -> Iterator[Exchange]:
    """Yield every response in `value`. `question` is used wherever the value holds none of its own."""
    if is_chat(value):
        yield from _read_chat(value, path, question)
    elif is_list(value):
        for index, item in enumerate(value):
            if is_list(item) and len(item) == 2 and not is_chat(item):
                yield Exchange(item[0], item[1], (*path, index, 1), chat=path)
            else:
                yield from read_value(item, (*path, index), question)
    elif isinstance(value, Mapping):
        yield from _read_object(value, path, question)
    elif isinstance(value, str) and _RENDERED.match(value):
        yield from _read_rendered(value, path)
    elif is_serialised(value):
        yield from _read_serialised(value, path, question)
    else:
        yield Exchange(question, value, path)


def with_reply(question: object, reasoning: object, path: Address, reply: object) -> Exchange:
    return Exchange(question, reasoning, path, reply if isinstance(reply, str) else "")


def with_ending(exchange: Exchange, fields: Mapping[str, Any]) -> Exchange:
    """Note what the fields beside a response say about how it ended: in a tool call, or at the token limit."""
    reasons = {reason.lower() for key in _FINISH_KEYS if isinstance(reason := fields.get(key), str)}
    if has_call_field(fields) or any(map(CALL_TYPE.search, reasons)):
        return replace(exchange, calls_tool=True)
    return replace(exchange, is_truncated=True) if reasons & {"length", "max_tokens"} else exchange


def last_turns(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Return the separate responses among `exchanges`. Of each chat, that is its last."""
    return list({each.path if each.chat is None else each.chat: each for each in exchanges}.values())


def _read_object(value: Mapping[str, Any], path: Address, question: object) -> Iterator[Exchange]:
    """Read one turn, or unwrap an API's response."""
    key = next((key for key in _ENVELOPE_KEYS if isinstance(value.get(key), Mapping) or is_list(value.get(key))), "")
    if role_of(value) in ASSISTANTS:
        found: Iterable[Exchange] = _read_turn(value, path, question)
    elif key:
        found = read_value(value[key], (*path, key), question)
    elif is_turn(value.get("content")):
        found = read_value(value["content"], (*path, "content"), question)
    elif ("finish_reason" in value or "choices" in path[-2:]) and isinstance(value.get("text"), str):
        found = [Exchange(question, value["text"], (*path, "text"))]
    else:
        is_failed = any(value.get(key) for key in _ERROR_KEYS)
        found = [Exchange(question, None if is_failed else value, path)]
    yield from (with_ending(each, value) for each in found)


def _read_serialised(text: str, path: Address, question: object) -> Iterator[Exchange]:
    """Read a chat that is stored as JSON. Other JSON, and Python's `repr`, would break if it were cut as prose."""
    found = list(read_value(parse_json(text), path, question)) if is_text(text) else []
    if any(isinstance(each.response, str) and not each.json_string for each in found):
        yield from (replace(each, json_string=path) for each in found if not each.json_string)
    else:
        yield Exchange(question, text, path, status=Status.UNKNOWN_MARKUP)


def _read_chat(chat: Any, path: Address, question: object) -> Iterator[Exchange]:
    thoughts: list[Text] = []
    for index, (turn, following) in enumerate(zip(chat, [*chat[1:], None], strict=True)):
        if role_of(turn) in USERS:
            question = text_of(content_of(turn)[1])
        if role_of(turn) not in ASSISTANTS:
            continue
        if is_reasoning_item(turn):
            thoughts += texts_of_item(turn, (*path, index))
            if role_of(following) in ASSISTANTS:
                continue
            turn = {}
        calls_tool = calls_a_tool(turn, following)
        for found in _read_turn(turn, (*path, index), question, thoughts):
            yield replace(found, chat=path, calls_tool=calls_tool)
        thoughts = []


def _read_turn(
    turn: Mapping[str, Any], path: Address, question: object, earlier_thoughts: Sequence[Text] = ()
) -> Iterator[Exchange]:
    key, content = content_of(turn)
    texts = texts_in(content, (*path, key), "text")
    thoughts = [*earlier_thoughts, *texts_in(content, (*path, key), "reasoning")]
    if len(thoughts) > 1 or (len(texts) > 1 and any(is_tagged(text) for _, text in texts)):
        yield Exchange(question, content, (*path, key), status=Status.REPEATED_TAGS)
        return
    reply = text_of(content)
    is_inline = isinstance(reply, str) and is_tagged(reply)
    if (
        thoughts
        and is_list(content)
        and any(isinstance(part, Mapping) and part.get("closed") is False for part in content)
    ):
        reply = ""
    for name in REASONING_KEYS:
        thought = turn.get(name)
        # An alias that repeats another field is a copy, and is rewritten as one.
        if isinstance(thought, str) and thought.strip() and all(thought != known for _, known in thoughts):
            thoughts.append(((*path, name), thought))
    found = [
        with_reply(question, thought, where, reply)
        for where, thought in thoughts
        if not (is_inline and thought.strip() in str(reply))
    ]
    if len(texts) == 1 and (is_inline or not thoughts):
        found.append(Exchange(question, texts[0][1], texts[0][0]))
    elif not thoughts:
        found.append(Exchange(question, content, (*path, key)))
    yield from (replace(each, calls_tool=calls_a_tool(turn, None)) for each in found)


def _read_rendered(text: str, path: Address) -> Iterator[Exchange]:
    question = None
    for turn in RENDERED_TURN.finditer(text):
        if turn[1] in USERS:
            question = turn[2]
        elif turn[1] in (None, *ASSISTANTS):
            yield Exchange(question, text, path, within=Span(*turn.span(2)), chat=path)
