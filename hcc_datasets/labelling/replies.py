"""Read a chat server's reply, whether it comes as a stream of chunks or in one piece."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hcc_datasets.layouts.chats import REASONING_KEYS, text_of, texts_in
from hcc_datasets.layouts.exchanges import read_value
from hcc_datasets.traces.delimiters import in_think_tags

_TRUNCATED = ("length", "content_filter")
# These are the server's failures, and say nothing about the model.
_BROKEN_OFF = ("error", "abort", "aborted", "insufficient_system_resource")


class BrokenOff(Exception):
    """The server began to answer and did not finish. Asking again may work."""


class Reply(NamedTuple):
    response: str
    """The full text. Reasoning that the server sent in a separate field is put back between think tags."""
    truncated: bool
    prompt_tokens: int
    completion_tokens: int


def read_completion(completion: Mapping[str, Any]) -> Reply:
    choice = (completion.get("choices") or [{}])[0]
    if (reason := choice.get("finish_reason")) in _BROKEN_OFF:
        raise BrokenOff(f"finish reason {reason}")
    exchange = next(read_value([{"content": None, **(choice.get("message") or {}), "role": "assistant"}], (), None))
    text = exchange.text if exchange.reply is None else in_think_tags(exchange.text, exchange.reply)
    counts = ((completion.get("usage") or {}).get(name) or 0 for name in ("prompt_tokens", "completion_tokens"))
    return Reply(text, reason in _TRUNCATED, *counts)


def read_chunks(chunks: Iterable[Mapping[str, Any]]) -> Reply:
    pieces: dict[str, list[str]] = defaultdict(list)
    reason = usage = None
    for chunk in chunks:
        choice = (chunk.get("choices") or [{}])[0]
        reason, usage = choice.get("finish_reason") or reason, chunk.get("usage") or usage
        delta = dict(choice.get("delta") or {})
        if isinstance(parts := delta.get("content"), list):
            thought = "".join(text for _, text in texts_in(parts, (), "reasoning"))
            delta |= {"content": text_of(parts), "reasoning": thought}
        for name in ("content", *REASONING_KEYS):
            if isinstance(delta.get(name), str) and delta[name]:
                pieces[name].append(delta[name])
    if not reason:
        raise BrokenOff("the stream ended early")
    message = {name: "".join(texts) for name, texts in pieces.items()}
    return read_completion({"choices": [{"message": message, "finish_reason": reason}], "usage": usage})
