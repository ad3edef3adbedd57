"""Find the reasoning and the reply inside a response."""

from dataclasses import dataclass

from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status


@dataclass(frozen=True)
class Delimiter:
    opener: str
    closer: str
    reply_tags: tuple[str, ...] = ()
    """Markup around the reply. It stays in the response, but must not sway the cut."""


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
    """Split a response at its tags, or say why that is not safe. With no tags, all of it is reasoning.

    An opener counts only at the very start: one that is mentioned in the prose splits nothing.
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
    """Without a reply, the reasoning never closed."""
    return f"<think>\n{reasoning.strip()}" + (f"\n</think>\n\n{reply.strip()}" if reply.strip() else "")


def reply_of(response: str) -> str | None:
    """What follows the last closing tag; all of a response without tags; None if its reasoning never closes."""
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
    """Whether the first opener stands in the middle, as in a system prompt that explains the tags."""
    text = text.lstrip("\ufeff").lstrip()
    return min((text.find(each.opener) for each in DELIMITERS if each.opener in text), default=0) > 0
