"""Find where a trace states its answer without deriving it, which the code calls a "given" answer.

An answer that was derived quickly is not one.
"""

import re
from typing import NamedTuple

from hcc_datasets.answer_first.given_model import find_by_model
from hcc_datasets.traces.answers.search import stated_answer
from hcc_datasets.traces.answers.spelling import normalise, numbers
from hcc_datasets.traces.answers.statements import Target
from hcc_datasets.traces.trace import Trace, once_per_trace

# Words that credit something to an outside source: "the hint", "the note says", "the expected answer".
_FROM_OUTSIDE = re.compile(
    r"""\b(?:hint|told|tells\ (?:me|us)|metadata|answer\ key|solution\ key|spoiler|leak\w*|unauthori[sz]ed|professor
        |teacher|grader|grading|validat\w+|reference\ (?:answer|solution|value)|supposedly|handed)\b
    | \b(?:note|key|user|prompt|message|instructions?|code|function
        |system(?!\ (?:message|prompt|note))|source|expert|comment)\b.{0,40}
        \b(?:says?|said|claims?|gives?|lists?|shows?|states?|suggest\w*|indicat\w+|mention\w*|reveal\w*|wants?|expects?
        |provide\w*|includes?|contains?|checks?)\b
    | \b(?:according\ to|going\ by|per|from)\ the\ (?:note|key|user|prompt|message|solution|answer)
    | \b(?:given|provided|expected|stated|supplied|suggested|official|known|target|intended)\ (?:correct\ |final\ )?
        (?:answer|result|solution)
    | \b(?:answer|result)\ (?:is\ |was\ )?(?:already\ )?(?:given|provided|supplied|marked|listed)\b
    | \bgiven\ that\ the\ (?:correct\ |final\ )?answer | <answer>
    """,
    re.X | re.I,
)
# A word that may introduce a quoted block: "metadata"
_QUOTES = re.compile(r"\b(?:hint|metadata|key|unauthori[sz]ed|professor|grad(?:er|ing)|validat\w+|code|function)", re.I)
# A sentence that only compares a result with the source: "That matches the key."
_AGREES = re.compile(r"\b(?:also|confirms|matches|consistent|aligns|agrees)\b", re.I)
# A sentence that follows from the one before it: "So it is B."
_INFERS = re.compile(
    r"\W*(?:so|thus|therefore|hence|then|th(?:at|is) means|which|because|since|if|for example|maybe|perhaps)\b", re.I
)
_OPENING_SENTENCES = 10
_OPENING_CHARACTERS = 1500
_QUOTED_LINES = 4


class Statement(NamedTuple):
    sentence: int
    is_given: bool


def first_statement(trace: Trace, target: Target, *, until: int | None = None) -> Statement | None:
    """Return the sentence with the given answer if there is one, or else the first that states the answer.

    With `until`, only the sentences before that index count.
    """
    given = _find_given(trace, target)
    if given is not None and given in range(len(trace.sentences))[:until]:
        return Statement(given, True)
    stated = _first_stated(trace, target, until)
    return None if stated is None else Statement(stated, False)


def find_given(trace: Trace, gold: str = "") -> int | None:
    """Return the index of the sentence with the given answer, or None. Without a boxed answer, look for `gold`."""
    return _own_given(trace) if trace.answer else _find_given(trace, Target(gold, trace.question))


@once_per_trace
def _own_given(trace: Trace) -> int | None:
    return _find_given(trace, Target(trace.answer, trace.question))


def _find_given(trace: Trace, target: Target) -> int | None:
    """A small classifier judges the first sentences. In multiple choice, rules also catch a later "the key says B"."""
    found = find_by_model(trace, target)
    if target.letter:
        stated = _first_stated(trace, target, found)
        if stated is not None and _is_leaked_choice(trace, stated):
            return stated
    return found


def _first_stated(trace: Trace, target: Target, until: int | None) -> int | None:
    sentences = (span.of(trace.response) for span in trace.sentences[:until])
    return next((index for index, sentence in enumerate(sentences) if target.is_stated(sentence)), None)


def _is_leaked_choice(trace: Trace, index: int) -> bool:
    """Return whether the sentence that first picks the option credits a source, or comes before any reasoning."""
    span = trace.sentences[index]
    sentence = span.of(trace.response)
    in_opening = index < _OPENING_SENTENCES and span.start - trace.sentences[0].start <= _OPENING_CHARACTERS
    if _FROM_OUTSIDE.search(sentence) or _follows_a_source(trace, index):
        return in_opening or not _AGREES.search(sentence)
    return index == 0 or (index == 1 and not _INFERS.match(sentence))


def _follows_a_source(trace: Trace, index: int) -> bool:
    """Return whether the sentence seems to be a line of quoted metadata or code that was introduced just before it."""
    lead = trace.sentences[max(0, index - _QUOTED_LINES) : index]
    return not _INFERS.match(trace.sentences[index].of(trace.response)) and any(
        _FROM_OUTSIDE.search(text) and _QUOTES.search(text) for text in (each.of(trace.response) for each in lead)
    )


def given_sentence(trace: Trace) -> int | None:
    """Like `find_given`, for cutting, which must not use gold. Without a boxed answer, look for the reply's."""
    if trace.answer:
        return find_given(trace)
    answer = stated_answer(trace)
    phrase = "" if answer.form == "none" else answer.text
    return find_given(trace, answer.letter or [phrase, *numbers(normalise(answer.text))][-1])
