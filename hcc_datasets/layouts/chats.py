"""The ways in which chat turns and their contents are stored."""

import json
import re
from collections.abc import Mapping
from typing import Any

from hcc_datasets.rows import Address, is_list

ROLE_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "value", "text", "parts")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
USERS = ("user", "human")
ASSISTANTS = ("assistant", "gpt", "model", "bot")
# The `type` of a part that is a tool call, and the role of a turn that is a tool's result.
_TOOL_TYPES = ("tool_call", "tool_calls", "tool_use", "function_call", "custom_tool_call", "server_tool_use")
_TOOL_ROLES = ("tool", "function", "observation", "ipython")
_PART_TYPES = {
    "text": ("text", "input_text", "output_text"),
    "reasoning": ("thinking", "reasoning", "reasoning_text", "thought"),
}
_PART_KEYS = ("text", "value", "content", "thinking", "reasoning")
# The start of JSON or a Python literal that holds objects or texts: '[{"role":', "{'messages':", '["<think>'
_SERIALISED = re.compile(r"""\s*(?:\[\s*)?\{\s*["'][\w .$-]+["']\s*:|\s*\[\s*["']""")

Text = tuple[Address, str]


def role_of(turn: object) -> str:
    """Return a turn's role in lower case. The Responses API's reasoning and call items count as the assistant's."""
    if not isinstance(turn, Mapping):
        return ""
    role = next((turn[key].lower() for key in ROLE_KEYS if isinstance(turn.get(key), str)), "")
    return role or ("assistant" if is_reasoning_item(turn) else "")


def is_reasoning_item(turn: Mapping[str, Any]) -> bool:
    return _type_of(turn) == "reasoning" and not any(turn.get(key) for key in ROLE_KEYS)


def is_turn(value: object) -> bool:
    return bool(role_of(value))


def is_chat(value: Any) -> bool:
    return is_list(value) and any(map(role_of, value))


def content_of(turn: Mapping[str, Any]) -> tuple[str, Any]:
    """Return the key under which a turn keeps its content, and that content."""
    return next(((key, turn[key]) for key in CONTENT_KEYS if turn.get(key) is not None), (CONTENT_KEYS[0], None))


def texts_in(content: Any, address: Address, kind: str) -> list[Text]:
    """Return the "text" or the "reasoning" of a content, which is a string or a list of typed parts."""
    if isinstance(content, str):
        return [(address, content)] if kind == "text" else []
    return [
        text
        for index, part in enumerate(content if is_list(content) else [])
        if isinstance(part, Mapping) and _type_of(part) in _PART_TYPES[kind]
        for text in _texts_of_part(part, (*address, index))
    ]


def text_of(content: object) -> object:
    """Join the text parts of a content. Anything but a list is returned as it is."""
    return "".join(text for _, text in texts_in(content, (), "text")) if is_list(content) else content


def read_question(value: Any) -> object:
    """Return a prompt's text or, of a chat, the user's last turn."""
    value = parse_json(value) if is_chat(parse_json(value)) else [value] if is_turn(value) else value
    if is_chat(value):
        return next((text_of(content_of(turn)[1]) for turn in value[::-1] if role_of(turn) in USERS), None)
    return value


def turn_texts(value: Any) -> list[object]:
    """Return what each turn of a chat says, or nothing if `value` is not a chat."""
    return [text_of(content_of(turn)[1]) for turn in value if is_turn(turn)] if is_chat(value) else []


def calls_a_tool(turn: Mapping[str, Any], following: object) -> bool:
    """Whether an assistant's turn ends in a tool call, going by its own fields and by the item that follows it."""
    content = content_of(turn)[1]
    items = [*(content if is_list(content) else []), following]
    if any(isinstance(item, Mapping) and (_type_of(item) in _TOOL_TYPES or item.get("functionCall")) for item in items):
        return True
    calls: Any = turn.get("tool_calls")
    has_calls = len(calls) > 0 if is_list(calls) else calls not in (None, "", "[]", "null")
    return has_calls or bool(turn.get("function_call")) or role_of(following) in _TOOL_ROLES


def is_serialised(value: object) -> bool:
    return isinstance(value, str) and bool(_SERIALISED.match(value))


def parse_json(value: object) -> Any:
    """Return the objects or lists that a string holds as JSON, or else None."""
    try:
        return json.loads(value) if isinstance(value, str) and is_serialised(value) else None
    except (ValueError, RecursionError):
        return None


def _type_of(part: Mapping[str, Any]) -> str:
    """Gemini's parts have no type, and mark their reasoning with `thought`."""
    if isinstance(kind := part.get("type"), str):
        return kind
    return ("thought" if part.get("thought") is True else "text") if isinstance(part.get("text"), str) else ""


def _texts_of_part(part: Mapping[str, Any], address: Address) -> list[Text]:
    """Mistral nests a list of text parts inside a reasoning part."""
    key = next((key for key in _PART_KEYS if part.get(key) is not None), "")
    return texts_in(part.get(key), (*address, key), "text")
