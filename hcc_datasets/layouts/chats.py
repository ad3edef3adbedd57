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
_CALL_KEYS = ("tool_calls", "tool_call", "function_call", "function_calls", "functionCall", "toolCalls", "toolUse")
# The `type` of a part that is a tool call, or why a turn with one ended: "function_call", "toolCall", "tool_use"
CALL_TYPE = re.compile(r"(?:calls?|tool.?use)$", re.I)
# The role of a turn that is a tool call or its result: "function_call", "tool_response"
_TOOL_ROLE = re.compile(r"(?:tool|function)\w*|observation|ipython|environment")
# The start of a tool's result that is stored as the user's turn: "<tool_response>"
_TOOL_RESULT = re.compile(r"\s*(?:<(?:tool|function)_?(?:response|result|output)|\[TOOL_RESULTS\]|Observation:)")
_REQUEST_KEYS = ("body", "messages")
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
    """The Responses API and harmony give reasoning as an item of its own, before the message that it belongs to."""
    if turn.get("channel") == "analysis" and turn.get("role") == "assistant":
        return not has_call_field(turn)
    return _type_of(turn) == "reasoning" and not any(turn.get(key) for key in ROLE_KEYS)


def texts_of_item(item: Mapping[str, Any], address: Address) -> list[Text]:
    key, content = content_of(item)
    return [text for kind in ("reasoning", "text") for text in texts_in(content, (*address, key), kind)]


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
    """Return a prompt's text or, of a chat or an API's request, the user's last turn."""
    if isinstance(value, Mapping) and (key := next((key for key in _REQUEST_KEYS if value.get(key) is not None), "")):
        return read_question(value[key])
    value = parse_json(value) if is_chat(parse_json(value)) else [value] if is_turn(value) else value
    if is_chat(value):
        return next((text_of(content_of(turn)[1]) for turn in value[::-1] if role_of(turn) in USERS), None)
    return value


def turn_texts(value: Any) -> list[object]:
    """Return what each turn of a chat says, or nothing if `value` is not a chat."""
    return [text_of(content_of(turn)[1]) for turn in value if is_turn(turn)] if is_chat(value) else []


def calls_a_tool(turn: Mapping[str, Any], following: object) -> bool:
    """Whether an assistant's turn ends in a tool call, going by its own fields and by the item that follows it."""
    if has_call_field(turn) or any(map(_is_call, _parts_of(turn))):
        return True
    if not isinstance(following, Mapping):
        return False
    if role_of(following) not in USERS:
        return bool(_TOOL_ROLE.fullmatch(role_of(following))) or _is_call(following)
    said = content_of(following)[1]
    is_result = isinstance(said, str) and bool(_TOOL_RESULT.match(said))
    return is_result or any(_type_of(part) == "tool_result" for part in _parts_of(following))


def has_call_field(fields: Mapping[str, Any]) -> bool:
    """Harmony names the tool as the turn's `recipient`."""
    calls: list[Any] = [fields.get(key) for key in _CALL_KEYS]
    is_addressed = "channel" in fields and fields.get("recipient") not in (None, "", "all", "assistant", *USERS)
    return is_addressed or any(map(_holds_calls, calls))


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


def _parts_of(turn: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    content = content_of(turn)[1]
    return [part for part in content if isinstance(part, Mapping)] if is_list(content) else []


def _is_call(item: Mapping[str, Any]) -> bool:
    return bool(CALL_TYPE.search(_type_of(item))) or has_call_field(item)


def _holds_calls(value: Any) -> bool:
    """An empty field is stored in many ways: None, NaN, "", "[]", "null", or an object whose values are all None."""
    if isinstance(value, Mapping):
        return any(each is not None and (not isinstance(each, str) or each) for each in value.values())
    if isinstance(value, str):
        return value.strip().lower() not in ("", "[]", "{}", "null", "none", "0", "false")
    return is_list(value) and len(value) > 0
