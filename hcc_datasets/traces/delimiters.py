"""Find the reasoning and the reply inside a response."""

from dataclasses import dataclass

from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status


@dataclass(frozen=True)
class Delimiter:
    opener: str
    closer: str
    reply_tags: tuple[str, ...] = ()
    """Tags around the reply. They stay in the response, but are ignored when the cut is chosen."""


DELIMITERS = (
    Delimiter("<think>", "</think>"),
    Delimiter("<|begin_of_thought|>", "<|end_of_thought|>", ("<|begin_of_solution|>", "<|end_of_solution|>")),
    Delimiter(
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        ("<|return|>", "<|end|>"),
    ),
    Delimiter("[THINK]", "[/THINK]"),
    Delimiter("<|channel>thought", "<channel|>"),
    Delimiter("◁think▷", "◁/think▷"),
    Delimiter("<|open|>think<|sep|>", "<|close|>think<|sep|>", ("<|open|>response<|sep|>", "<|close|>response<|sep|>")),
    Delimiter("<seed:think>", "</seed:think>"),
    Delimiter("<|im_start|>think", "<|im_start|>answer", ("<|im_end|>",)),
)


@dataclass(frozen=True)
class Parts:
    block: Span
    """Everything between the tags, white space included."""
    reply: str
    tagged: bool


def find_parts(response: str) -> Parts | Status:
    """Split a response into reasoning and reply, or return a status that says why that is not safe.

    A response with no tags is all reasoning. An opening tag counts only at the very start, because the prose may
    mention one.
    """
    whole = Span(len(response) - len(response.lstrip("\ufeff")), len(response)).stripped(response)
    opened = [delimiter for delimiter in DELIMITERS if response.startswith(delimiter.opener, whole.start)]
    closed = [delimiter for delimiter in opened or DELIMITERS if delimiter.closer in response]
    if not closed:
        return Status.UNCLOSED if opened else Parts(Span(0, len(response)), "", False)
    if sum(response.count(delimiter.closer) for delimiter in closed) > 1:
        return Status.REPEATED_TAGS
    [delimiter] = closed
    before, _, reply = response.partition(delimiter.closer)
    for tag in delimiter.reply_tags:
        reply = reply.replace(tag, "")
    return Parts(Span(whole.start + len(delimiter.opener) if opened else 0, len(before)), reply.strip(), True)


def in_think_tags(reasoning: str, reply: str) -> str:
    """Join reasoning and reply into one response. With an empty reply, the `<think>` tag is left unclosed."""
    return f"<think>\n{reasoning.strip()}" + (f"\n</think>\n\n{reply.strip()}" if reply.strip() else "")


def reply_of(response: str) -> str | None:
    """Return the text after the last closing tag, the whole response if it has no tags, or None if it is unclosed."""
    parts = find_parts(response)
    if parts is Status.REPEATED_TAGS:
        return response[
            max(response.rfind(each.closer) + len(each.closer) for each in DELIMITERS if each.closer in response) :
        ]
    return None if isinstance(parts, Status) else parts.reply if parts.tagged else response


def is_tagged(response: str) -> bool:
    parts = find_parts(response)
    return isinstance(parts, Status) or parts.tagged


def quotes_tags(text: str) -> bool:
    """Return whether the first opening tag is in mid-text, as in a system prompt that explains the tags."""
    text = text.lstrip("\ufeff").lstrip()
    return min((text.find(each.opener) for each in DELIMITERS if each.opener in text), default=0) > 0
