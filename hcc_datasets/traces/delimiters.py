"""Find the reasoning and the reply inside a response."""

import re
from dataclasses import dataclass

from hcc_datasets.traces.markup import without_control_tokens_at_ends, without_stops
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.thinking import is_chain_of_thought


@dataclass(frozen=True)
class Delimiter:
    opener: str
    closer: str
    reply_tags: tuple[str, ...] = ()
    """Markup around the reply. It stays in the response, but must not affect the cut."""


# Pairs that are recognised by their closer alone, since a prompt often supplies the opener. Any other matching pair
# of tags is found by `_tag_pair`.
DELIMITERS = (
    Delimiter("<think>", "</think>"),
    Delimiter("<|begin_of_thought|>", "<|end_of_thought|>", ("<|begin_of_solution|>", "<|end_of_solution|>")),
    Delimiter(
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final",
        ("<|return|>", "<|end|>"),
    ),
    Delimiter("[THINK]", "[/THINK]"),
    Delimiter("<|channel>thought", "<channel|>"),
    Delimiter("◁think▷", "◁/think▷"),
    Delimiter("<|open|>think<|sep|>", "<|close|>think<|sep|>", ("<|open|>response<|sep|>", "<|close|>response<|sep|>")),
    Delimiter("<seed:think>", "</seed:think>"),
    Delimiter("<|im_start|>think", "<|im_start|>answer", ("<|im_end|>",)),
    Delimiter("<|inner_prefix|>", "<|inner_suffix|>"),
)
# Markers in plain text. Prose can hold them too, so they count only in a response that has no tags.
PLAIN_MARKERS = (
    # gpt-oss, decoded without its special tokens
    Delimiter("analysis", "assistantfinal"),
    # Granite
    Delimiter("Here is my thought process:", "Here is my response:"),
    Delimiter("Here's my thought process:", "Here's my response:"),
    # Apriel
    Delimiter("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", ("[END FINAL RESPONSE]",)),
    # HuatuoGPT-o1
    Delimiter("## Thinking", "## Final Response"),
    # Ollama's command line
    Delimiter("Thinking...", "...done thinking."),
)
# "<Thought>", '<reasoning effort="high">', "<|START_THINKING|>", "[REASON]", "◁plan▷"
_TAG = re.compile(
    r"(?P<left><[|｜]?|\[|◁)(?P<name>[^\W\d][\w:.▁-]{0,60})"
    r"""(?: [\w:-]{1,40}=(?:"[^"]{0,200}"|'[^']{0,200}')){0,9}(?P<right>[|｜]?>|\]|▷)"""
)
# A tag's name that says that it holds reasoning: "Thought", "scratchpad"
_REASONING_NAME = re.compile(r"think|thought|reason|analys|scratch|monolog|deliberat|(?<![a-z])cot(?![a-z])|思考", re.I)
# A tag's name that says that it does not: "answer", "tool_call"
_OTHER_NAME = re.compile(r"answer|solution|respon|reply|output|final|result|tool|function|code|user|system", re.I)
_CALLS = ("tool", "function", "invoke", "use_", "search", "query", "python", "execute", "bash")
# A closing tag: "</thinking>", "<|END_THINKING|>", "<|thought_end|>"
_CLOSING_TAG = re.compile(r"</[\w:-]{1,40}>|\[/\w{1,40}\]|<\|(?:/|end_|END_)\w{1,40}\|>|<\|\w{1,40}_(?:end|END)\|>")
# The word that makes a tag an opening one: the "START" of "START_THINKING"
_START = re.compile(r"(?<![a-z])(?:start|begin)(?![a-z])", re.I)
# What harmony may put between "final" and the reply: " json<|message|>"
_HARMONY_HEADER = re.compile(r"\A(?: ?(?:<\|constrain\|>)?\w{1,20})? ?<\|message\|>")


@dataclass(frozen=True)
class Parts:
    block: Span
    """Everything between the tags, white space included."""
    reply: str
    tagged: bool


def find_parts(response: str) -> Parts | Status:
    """Split a response at its tags, or say why that is not safe. With no tags, all of it is taken as reasoning.

    An opener counts only at the very start: one that is mentioned in the prose splits nothing.
    """
    start = _start_of(response)
    delimiters = _delimiters_of(response, start)
    if not delimiters:
        return Parts(
            Span(0, len(without_stops(response)) if response.rstrip()[-1:] in ">]" else len(response)), "", False
        )
    closers = sum(response.count(delimiter.closer) for delimiter in delimiters)
    if closers != 1:
        return Status.REPEATED_TAGS if closers else Status.UNCLOSED
    delimiter = next(each for each in delimiters if each.closer in response)
    before, _, reply = response.partition(delimiter.closer)
    if delimiter in PLAIN_MARKERS:
        # The marker may be set in more Markdown than usual: "### Final Response", "**Here is my response:**"
        before = before.rstrip("#*_ ")
    is_opened = response.startswith(delimiter.opener, start) and bool(delimiter.opener)
    return Parts(Span(start + len(delimiter.opener) if is_opened else 0, len(before)), _bare(reply, delimiter), True)


def in_think_tags(reasoning: str, reply: str) -> str:
    """Join reasoning and reply into one response. Without a reply, the reasoning is left unclosed."""
    return f"<think>\n{reasoning.strip()}" + (f"\n</think>\n\n{reply.strip()}" if reply.strip() else "")


def reply_of(response: str) -> str | None:
    """Return what follows the last closing tag, or all of an untagged response. None if its reasoning never closes."""
    parts = find_parts(response)
    if parts is Status.REPEATED_TAGS:
        last = max(_delimiters_of(response, _start_of(response)), key=lambda each: response.rfind(each.closer))
        return _bare(response.rpartition(last.closer)[2], last)
    return None if isinstance(parts, Status) else parts.reply if parts.tagged else parts.block.of(response)


def is_tagged(response: str) -> bool:
    return bool(_delimiters_of(response, _start_of(response)))


def quotes_tags(text: str) -> bool:
    """Whether the first opener stands in the middle, as in a system prompt that explains the tags."""
    start = _start_of(text)
    openers = [each.opener for each in _delimiters_of(text, start) if each not in PLAIN_MARKERS[:1] and each.opener]
    return min((text.find(opener) for opener in openers if opener in text), default=start) > start


def _start_of(response: str) -> int:
    return len(response) - len(response.lstrip("\ufeff").lstrip())


def _delimiters_of(response: str, start: int) -> list[Delimiter]:
    """Return the pair that opens the response or, if none does, those whose closer it holds."""
    if opened := [each for each in DELIMITERS if response.startswith(each.opener, start)] or _tag_pair(response, start):
        return opened
    if closed := [each for each in DELIMITERS if each.closer in response]:
        return closed
    if plain := [each for each in PLAIN_MARKERS if each.closer in response]:
        return plain
    if response.startswith(PLAIN_MARKERS[1].opener, start):
        return [PLAIN_MARKERS[1]]
    closers = {tag for tag in _CLOSING_TAG.findall(response) if _REASONING_NAME.search(tag)}
    return [Delimiter(_opener_of(closer), closer) for closer in sorted(closers)]


def _tag_pair(response: str, start: int) -> list[Delimiter]:
    """Return the pair of tags that opens the response, if its name or its content shows that it holds reasoning."""
    if not (tag := _TAG.match(response, start)):
        return []
    left, name, right = tag["left"], tag["name"], tag["right"]
    ended = _START.sub(lambda word: "END" if word[0].isupper() else "End" if word[0].istitle() else "end", name)
    closers = [f"{left}/{name}{right}", f"{left[0]}/{left[1:]}{name}{right}", f"{left}end_{name}{right}"]
    closers += [f"{left}{ended}{right}"] * (ended != name)
    closer = next((each for each in closers if each in response), "")
    if _REASONING_NAME.search(name):
        # "[Analysis]" with no closer is a heading, and "<analysis>" with none was cut off.
        return [Delimiter(tag[0], closer or closers[0])] if closer or left != "[" else []
    if not closer or _OTHER_NAME.search(name):
        return []
    inside, _, reply = response[tag.end() :].partition(closer)
    return [Delimiter(tag[0], closer)] if without_stops(reply) and is_chain_of_thought(inside.strip()) else []


def _opener_of(closer: str) -> str:
    return closer.replace("/", "") if "/" in closer else ""


def _bare(reply: str, delimiter: Delimiter) -> str:
    """Return a reply without the markup around it. `<answer>` and `<solution>` stay, since they mark the answer."""
    reply = _HARMONY_HEADER.sub("", reply)
    for markup in delimiter.reply_tags:
        reply = reply.replace(markup, "")
    reply = without_control_tokens_at_ends(reply)
    if (tag := _TAG.match(reply)) and tag["name"].lower() not in ("answer", "solution"):
        closer = f"{tag['left']}/{tag['name']}{tag['right']}"
        if reply.endswith(closer) and not _is_a_call(tag["name"]):
            return reply[tag.end() : -len(closer)].strip()
    return reply


def _is_a_call(name: str) -> bool:
    return name.lower().rpartition(":")[2].startswith(_CALLS)
