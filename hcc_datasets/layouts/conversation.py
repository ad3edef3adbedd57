"""Rebuild the conversation that a response belongs to, as the `role` and `content` turns that chat templates take."""

import json
from collections.abc import Iterable
from typing import Any, cast

from hcc_datasets.layouts.chats import (
    ASSISTANTS,
    REASONING_KEYS,
    USERS,
    calls_a_tool,
    content_of,
    is_chat,
    is_reasoning_item,
    is_turn,
    parse_json,
    role_of,
    text_of,
    texts_in,
    texts_of_item,
)
from hcc_datasets.layouts.exchanges import RENDERED_TURN, Exchange
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Address, Row, as_text, is_list
from hcc_datasets.traces.delimiters import in_think_tags

Turn = dict[str, str]
_SYSTEM_COLUMNS = ("system", "system_prompt", "developer")
_ROLES = (
    dict.fromkeys(USERS, "user") | dict.fromkeys((*ASSISTANTS, "function_call"), "assistant") | {"observation": "tool"}
)


def conversation_of(layout: Layout, row: Row, exchange: Exchange) -> list[Turn]:
    """Return every turn that is trained on together with `exchange`. Reasoning in a field stays in a field."""
    lead, own = _lead_and_own_chat(layout, row, exchange)
    if own:
        return [*lead, *_turns(own)]
    if exchange.reply is None:
        return [*lead, {"role": "assistant", "content": exchange.text}]
    return [*lead, {"role": "assistant", "content": exchange.reply, "reasoning_content": exchange.text}]


def turns_before(layout: Layout, row: Row, exchange: Exchange) -> list[Turn]:
    """Return the prompt of `exchange`, with the reasoning of earlier turns inside their content."""
    if exchange.within:
        found = (turn for turn in RENDERED_TURN.finditer(str(exchange.response)) if turn.end() <= exchange.within.start)
        return [{"role": turn[1] or "assistant", "content": turn[2]} for turn in found]
    lead, own = _lead_and_own_chat(layout, row, exchange)
    earlier = own[: exchange.path[len(exchange.chat or ())]] if own else []
    return list(map(with_inline_reasoning, [*lead, *_turns(earlier)]))


def with_inline_reasoning(turn: Turn) -> Turn:
    reasoning = turn.get("reasoning_content")
    return {
        "role": turn["role"],
        "content": in_think_tags(reasoning, turn["content"]) if reasoning else turn["content"],
    }


def _lead_and_own_chat(layout: Layout, row: Row, exchange: Exchange) -> tuple[list[Turn], Any]:
    """Return the turns that other columns put in front, and the chat that `exchange` is a turn of, if it is one."""
    stored = _value_at(row, exchange.chat) if exchange.chat else None
    own = list(stored) if stored is not None and is_chat(stored) else []
    lead: list[Turn] = []
    if not any(role_of(turn) in USERS for turn in own):
        if is_list(stored) and not own:
            history = cast(Any, stored)[: exchange.path[-2]]
        else:
            history = row["history"] if is_list(row.get("history")) and exchange.path[0] != "history" else []
        pairs = (pair for pair in history if is_list(pair) and len(pair) == 2)
        lead = [
            {"role": role, "content": as_text(text)}
            for pair in pairs
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]
        lead += _prompt_turns(layout, row) or [{"role": "user", "content": as_text(exchange.question)}]
    system = next((text for name in row if name.lower() in _SYSTEM_COLUMNS and (text := as_text(row[name]))), "")
    if system and not any(role_of(turn) == "system" for turn in [*lead, *own]):
        lead.insert(0, {"role": "system", "content": system})
    return lead, own


def _prompt_turns(layout: Layout, row: Row) -> list[Turn]:
    """If the question is a chat, return it up to its last user turn. It may go on with a copy of the response."""
    turns = next((_turns(row[column]) for column in layout.questions if is_chat(row[column])), [])
    return turns[: max((index + 1 for index, turn in enumerate(turns) if turn["role"] == "user"), default=0)]


def _turns(chat: Iterable[Any]) -> list[Turn]:
    turns, thoughts = [], []
    for turn in filter(is_turn, chat):
        content = content_of(turn)[1]
        if is_reasoning_item(turn):
            thoughts += [text for _, text in texts_of_item(turn, ())]
            continue
        thoughts += [text for _, text in texts_in(content, (), "reasoning")]
        thoughts = thoughts or [turn[key] for key in REASONING_KEYS if isinstance(turn.get(key), str)][:1]
        calls = (
            json.dumps(turn["tool_calls"], default=list) if calls_a_tool(turn, None) and "tool_calls" in turn else ""
        )
        text = text_of(content)
        turns.append(
            {
                "role": _ROLES.get(role_of(turn), role_of(turn)),
                "content": (text if isinstance(text, str) else "") + calls,
            }
        )
        if (reasoning := "".join(thoughts)).strip() and reasoning.strip() not in turns[-1]["content"]:
            turns[-1]["reasoning_content"] = reasoning
        thoughts = []
    return turns


def _value_at(value: Any, address: Address) -> Any:
    for step in address:
        value = (parse_json(value) if isinstance(value, str) else value)[step]
    return parse_json(value) if isinstance(value, str) else value
