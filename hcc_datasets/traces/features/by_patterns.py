"""Compute the text features that are based on regular expressions.

Older cutters read these, and so does the training recipe that uses a backbone (a frozen language model). A saved cutter
lists the features that it reads by name, so a feature's meaning must never change.
"""

import re
from collections.abc import Iterable

import numpy as np

from hcc_datasets.traces.answers.choices import option_letter, option_text
from hcc_datasets.traces.answers.spelling import answer_parts, mention_pattern, normalise, numbers, values
from hcc_datasets.traces.features.by_words import FeatureColumns, history
from hcc_datasets.traces.trace import Trace

# Each pattern is one feature: whether it occurs in the lower-cased sentence. For example, `doubt` matches "hold on".
_MARKERS = {
    name: re.compile(pattern)
    for name, pattern in {
        "doubt": r"\b(?:wait|hold on|hmm+|hang on|actually)\b",
        "check": r"\b(?:verif|check|confirm|make sure|to be sure|recheck|plug)",
        "other_way": r"\b(?:alternativ|another (?:way|approach|method)|different (?:way|approach|method))",
        "conclusion": r"^\W*(?:so|thus|therefore|hence)\b",
        "answer_word": r"\banswer",
        "final": r"\bfinal",
        "agreement": r"\b(?:same|matches|consistent|checks out|correct|yep|yes|confident|works)\b",
        "mistake": r"\b(?:mistake|wrong|error|incorrect|contradict|conflict|discrepanc|oops)",
        "guess": r"\b(?:maybe|perhaps|might|guess|probably|seems?|likely|recall|remember)\b",
        "told": r"\b(?:hint|told|given answer|answer key|professor|metadata|says)\b",
        "next_step": r"^\W*(?:now|next|then|first|second|case|step|similarly)\b",
        "contrast": r"^\W*(?:but|however)\b",
        "box": r"\\boxed",
        "question_mark": r"\?$",
        "colon": r":$",
        "equation": r"=",
    }.items()
}
# A word of four letters or more: "speed"
_WORD = re.compile(r"[^\W\d_]{4,}")
# Text that presents what follows as a result: "the total is "
_SAYS = re.compile(r"(?:=|≈|\b(?:is|be|are|get|gives?|equals?|answer:?|to|of)) ?$")
_SENTENCE_BREAK = "\0"
_NEAR = 0.005
_END_OF_SENTENCE = 16
_END_OF_TEXT = 240


def pattern_features(trace: Trace) -> FeatureColumns:
    pieces = trace.pieces()
    raw = [piece.strip().replace(_SENTENCE_BREAK, " ") for piece in pieces]
    plain = [text.strip() for text in normalise(_SENTENCE_BREAK.join(raw)).split(_SENTENCE_BREAK)]
    lowered = [text.lower() for text in raw]
    words = [set(_WORD.findall(text)) for text in plain]
    figures = [set(numbers(text)) for text in plain]
    return {
        **_answer_features(trace, raw, plain, words, figures),
        **_novelty_features(trace, words, figures),
        **_shape_features(pieces),
        **{name: _flags(map(pattern.search, lowered)) for name, pattern in _MARKERS.items()},
    }


def _answer_features(
    trace: Trace, raw: list[str], plain: list[str], words: list[set[str]], figures: list[set[str]]
) -> FeatureColumns:
    """Return features for where the trace's own answer appears: exactly, in part, rounded or as an option letter."""
    letter = option_letter(trace.answer)
    answer = option_text(trace.question, letter) if letter else trace.answer
    patterns = [mention_pattern(part) for part in dict.fromkeys(answer_parts(answer))]
    found = [[_last(pattern, text) for pattern in patterns] for text in plain]
    has_part = np.array([[bool(match) for match in row] for row in found], dtype=float).reshape(len(plain), -1)
    parts_here = has_part.sum(1) / max(1, len(patterns))
    parts_so_far = np.maximum.accumulate(has_part).sum(1) / max(1, len(patterns))
    at_end = _flags(any(m and len(m.string) - m.end() <= _END_OF_SENTENCE for m in row) for row in found)
    said = _flags(any(m and _SAYS.search(m.string, max(0, m.start() - 9), m.start()) for m in row) for row in found)
    names_letter = _flags(map(_letter_pattern(letter).search, raw)) if letter else np.zeros(len(raw))

    plain_answer = normalise(answer)
    targets = [value for value in values(plain_answer)[-3:] if value]
    near = _flags(any(abs(v - t) <= _NEAR * t for v in values(text) for t in targets) for text in plain)
    answer_figures = _share(set(numbers(plain_answer)), figures)
    mention = np.maximum(parts_here == 1, names_letter)
    question = normalise(trace.question)
    whole_trace = {
        "answer_known": bool(trace.answer),
        "answer_is_letter": bool(letter),
        "answer_length": np.log1p(len(plain_answer)),
        "answer_parts": np.log1p(len(patterns)),
        "answer_in_question": any(pattern.search(question) for pattern in patterns),
    }
    return {
        "parts_here": parts_here,
        "parts_so_far": parts_so_far,
        "parts_gained": np.diff(parts_so_far, prepend=0),
        "mention_at_end": at_end,
        "mention_said": said,
        "names_letter": names_letter,
        "answer_figures": answer_figures,
        "answer_words": _share(set(_WORD.findall(plain_answer)), words),
        **history("mention", mention),
        **history("result", np.maximum(at_end * said * (parts_so_far == 1), names_letter)),
        **history("near", np.maximum(near, answer_figures == 1)),
        **{name: np.full(len(raw), float(value)) for name, value in whole_trace.items()},
    }


def _novelty_features(trace: Trace, words: list[set[str]], figures: list[set[str]]) -> FeatureColumns:
    """Return features for how much is new in each sentence, and how much of the reply has appeared by then."""
    question, reply = normalise(trace.question), normalise(trace.reply)
    known_words, known_figures = set(_WORD.findall(question)), set(numbers(question))
    new_words, new_figures = _first_seen(words, known_words), _first_seen(figures, known_figures)
    features = {
        "has_reply": np.full(len(words), float(bool(reply))),
        "echoes_question": _share(set(_WORD.findall(question[-_END_OF_TEXT // 2 :])), words),
        "echoes_reply": _share(set(_WORD.findall(reply[-_END_OF_TEXT:])), words),
        "echoes_reply_figures": _share(set(numbers(reply[-_END_OF_TEXT:])), figures),
    }
    for name, every, new, in_reply in (
        ("words", words, new_words, set(_WORD.findall(reply))),
        ("figures", figures, new_figures, set(numbers(reply))),
    ):
        counts = np.array([len(items) for items in new])
        used = np.array([len(items & in_reply) for items in new])
        features[f"new_{name}"] = counts / np.maximum(1, [len(items) for items in every])
        features[f"new_{name}_so_far"] = counts.cumsum() / max(1, counts.sum())
        features[f"reply_{name}"] = np.log1p(used)
        features[f"reply_{name}_so_far"] = used.cumsum() / max(1, used.sum())
        features[f"reply_{name}_to_come"] = np.log1p(used.sum() - used.cumsum())
    return features


def _shape_features(pieces: list[str]) -> FeatureColumns:
    count = len(pieces)
    starts_paragraph = _flags(piece[: len(piece) - len(piece.lstrip())].count("\n") > 1 for piece in pieces)
    return {
        "position": np.arange(1, count + 1) / count,
        "sentences_before": np.log1p(np.arange(count)),
        "sentences_after": np.log1p(np.arange(count)[::-1]),
        "length": np.log1p([len(piece) for piece in pieces]),
        "starts_paragraph": starts_paragraph,
        "ends_paragraph": np.append(starts_paragraph[1:], 1),
    }


def _letter_pattern(letter: str) -> re.Pattern[str]:
    """Return a pattern for an option letter. It skips `A` and `I` where they are English words, as in "A planet"."""
    as_word = r"(?! (?!is |seems |matches )[a-z]|['’])" if letter in "AI" else ""
    return re.compile(rf"(?<![\w°]){letter}(?!\w){as_word}")


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    matches = list(pattern.finditer(text))
    return matches[-1] if matches else None


def _first_seen(sets: list[set[str]], known: set[str]) -> list[set[str]]:
    seen, fresh = set(known), []
    for items in sets:
        fresh.append(items - seen)
        seen |= items
    return fresh


def _share(wanted: set[str], sets: list[set[str]]) -> np.ndarray:
    return np.array([len(wanted & items) for items in sets]) / max(1, len(wanted))


def _flags(results: Iterable[object]) -> np.ndarray:
    return np.array([bool(result) for result in results], dtype=float)
