"""Make extra training examples from labelled traces, in ways that need no new labels."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.traces.answers.marked import every_box
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace, parse_trace

_GIVEAWAYS = (
    "The answer is {}.",
    "So the answer is {}.",
    "I already know that the result is {}, so let me see how to get there.",
    "We are told that it comes to {}.",
    "The final answer should be {}, and I need to justify it.",
    "I recall this problem: the answer is {}.",
    "According to the hint, we should end up with {}.",
    "It will turn out to be {}.",
    "The expected value is {}, but let me derive it.",
    "My target is {}.",
    "Off the top of my head, I think it's {}.",
    "The solution key says {}.",
    "Answer: {}. Now for the reasoning.",
    "Let me show that the correct answer is {}.",
)
_WRAPPERS = ("{}", "{}", "${}$", "\\({}\\)", "\\boxed{{{}}}")
_EARLY_SENTENCES = 6
# The words that announce an answer, such as "Final Answer".
_MARKER = re.compile(r"(?:final )?answer", re.I)


def plant_answers(rows: Sequence[LabelledTrace], *, share: float, seed: int) -> list[LabelledTrace]:
    """Return copies of some rows with the answer stated early on, without derivation.

    Such a statement is not a conclusion, so each copy keeps its label on the same sentence as the original.
    """
    planted = []
    for row in rows:
        # Seed by row, so that adding other labels changes neither this row's copy nor its cached states.
        rng = random.Random(f"{seed} {row.trace.response}")
        if rng.random() >= share or not row.trace.answer or row.trace.sentences[0].end >= row.earliest_end:
            continue
        starts = [sentence.start for sentence in row.trace.sentences if sentence.end < row.earliest_end]
        at = rng.choice(starts[:_EARLY_SENTENCES])
        giveaway = rng.choice(_GIVEAWAYS).format(rng.choice(_WRAPPERS).format(row.trace.answer))
        giveaway += rng.choice((" ", "\n\n"))
        trace = parse_trace(row.trace.question, row.trace.response[:at] + giveaway + row.trace.response[at:])
        if isinstance(trace, Trace):
            shift = len(giveaway)
            planted.append(
                replace(row, trace=trace, earliest_end=row.earliest_end + shift, cut_end=row.cut_end + shift)
            )
    return planted


def without_reply(trace: Trace) -> Trace | None:
    """Return the trace without its reply, as corpora without reasoning tags store it.

    Returns None if there is no reply to remove, or if the reasoning cannot be parsed as a trace by itself.
    """
    bare = parse_trace(trace.question, trace.reasoning)
    return bare if trace.reply and isinstance(bare, Trace) else None


def without_box(trace: Trace) -> Trace | None:
    """Return the trace with its answer bold or unmarked, as chat models write it. Sentence offsets do not change."""
    if not (boxes := every_box(trace.reply)):
        return None
    rng, reply = random.Random(trace.response), trace.reply
    form = rng.choice(("**{}**", "{}"))
    for box in reversed(boxes):
        reply = reply[: box.span.start] + form.format(box.text) + reply[box.span.end :]
    if rng.random() < 0.5:
        reply = _MARKER.sub("total", reply)
    reasoning = trace.response[: trace.sentences[-1].end].replace("\\boxed{", "\\mbox{ ")
    plain = parse_trace(trace.question, reasoning, reply=reply, within=Span(trace.sentences[0].start, len(reasoning)))
    return plain if isinstance(plain, Trace) and plain.sentences == trace.sentences else None
