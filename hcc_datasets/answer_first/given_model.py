"""Score each early sentence that mentions the answer for whether it is a given answer: one stated without derivation.

The score is a logistic regression over named features. `scripts/fit_given.py` writes its weights.
"""

import json
import math
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import combinations, pairwise
from pathlib import Path

from hcc_datasets.traces.answers.spelling import normalise, numbers, values
from hcc_datasets.traces.answers.statements import Target, masked
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace

WEIGHTS = Path(__file__).with_name("given_weights.json")

Features = dict[str, float]

# These bound the work on one trace, however long it is.
_SENTENCES = 40
_CHARACTERS = 4000
_LONGEST_SENTENCE = 600
_CANDIDATES = 6
_OPERANDS = 6
# After this many sentences, an answer counts as given only if its sentence names a source, such as a hint.
_OPENING = 16

# A word, a number or one other character: "hint", "3.5" or "#", which stands for the answer.
_TOKEN = re.compile(r"[a-z]+|\d+(?:\.\d+)?|[^\s']")
# An operation on two numbers: "14 * 3" or "6 divided by 2"
_ARITHMETIC = re.compile(r"\d[a-z]? ?(?:[+*/^×÷-]|x |\\times|\\cdot|times|plus|minus|(?:divided|multiplied) by) ?\(?\d")
# An operation in words: "subtract", "dividing", "减"
_OPERATION = re.compile(
    r"\b(?:subtract|add(?:ing)?\b|divi[ds]|multipl[yi]|substitut|plug|halv|doubling|both sides)|[加减乘除]"
)
# The start of a list item: "- ", "2. " or "B) "
_LIST_MARKER = re.compile(r"[-*•] |\(?(?:\d{1,2}|[A-J])[.):] ")
# An option's letter: the "B" of "it is B", but not the "A" of "A planet".
_LETTER = re.compile(r"(?<![\w°\\'’])(?:[B-HJ]|[AI](?! (?!(?:is|as|in|and|but|for)\b)[a-z]))(?![\w+'’])", re.ASCII)
# Text that introduces a formula on the next line: "The answer is:"
_LEAD_IN = re.compile(r"\b(?:answer|result)\b[^.!?]*(?:\bis|\bbe|:)[*_]*\Z", re.I)
_LEAD_IN_REACH = 40
# An answer in several parts, after each has been replaced by `#`: "#, # and #"
_PARTS = re.compile(r"#(?:(?:,|,? and|,? or)? ?#)+")
# Words with a similar meaning share a feature, so that a word which is rare in the training data still counts.
_MEANINGS = {
    "answer": "answer answers result outcome solution conclusion verdict figure final 答",
    "source": "hint hinted clue tip key note told says said claims claimed stated listed quoted provided supplied "
    "handed revealed reported printed written according official reference book grader user prompt they their "
    "someone somebody supposedly apparently reportedly allegedly spoiler leaked informed source "
    "metadata checker teacher professor textbook sheet 提 说",
    "goal": "goal target aim aiming destination toward towards reach reaching arrive arriving land landing hit end "
    "ending ends finish wind heading headed steer endpoint lead leads 目",
    "expectation": "supposed meant ought should expect expected expecting intended anticipated will ll going "
    "eventually ultimately better 应 将",
    "justification": "justify justification explain explanation show prove demonstrate derive derivation argument "
    "reasoning why backwards backward steps confirm support path route 证 推",
    "memory": "remember recall memory memorized recollection familiar classic famous seen known already advance "
    "beforehand ahead upfront gut hunch instinct 记",
    "inference": "so thus therefore hence then means which because gives giving leaving 所 因",
    "agreement": "matches matching confirms consistent agrees aligns also too again indeed same close",
    "arithmetic": "half twice double times plus minus square root reduces adding cancel percent factor",
    "supposition": "if maybe perhaps example suppose say try case when or 假",
}
_MEANING_OF = {word: meaning for meaning, words in _MEANINGS.items() for word in words.split()}
_SOURCES = frozenset(_MEANINGS["source"].split())
# The meanings that say where an answer came from.
_TELLING = [f"meaning: {meaning}" for meaning in ("source", "goal", "expectation", "justification", "memory")]


def find_by_model(trace: Trace, target: Target) -> int | None:
    """Return the index of the first sentence that the model scores as a given answer, or None."""
    weights, threshold = _load_weights()
    return next((index for index, features in candidates(trace, target) if score(weights, features) > threshold), None)


def score(weights: dict[str, float], features: Features) -> float:
    """Return the log odds that a sentence states the answer without derivation."""
    return sum(weights.get(name, 0.0) * value for name, value in features.items())


def candidates(trace: Trace, target: Target) -> Iterator[tuple[int, Features]]:
    """Yield the index and features of the first few early sentences that mention the answer."""
    earlier: list[Features] = []
    for index, span in enumerate(trace.sentences[: _reach(trace, target)]):
        if len(earlier) == _CANDIDATES or span.start - trace.sentences[0].start > _CHARACTERS:
            return
        whole = with_lead_in(trace, index)
        sentence = span.of(trace.response) if whole == span else f"{whole.of(trace.response)}."
        if len(sentence) > _LONGEST_SENTENCE or not (found := _find_answer(sentence, target)):
            continue
        text, mention = found
        structure = mention | _sentence_features(sentence, text, target) | _history(trace, index, target, earlier)
        earlier.append(structure)
        words = _word_features(text, target)
        if index >= _OPENING and "meaning: source" not in words:
            continue
        # A mention means less when the question holds the answer too, so those cases get weights of their own.
        in_question = {f"in question, {name}": value for name, value in structure.items() if target.is_in_question}
        # "We get 7" may follow from the sentence before it. "The hint says 7" does not, whatever came before.
        if words.keys().isdisjoint(_TELLING):
            if target.letter:
                # Options are compared in prose, with no arithmetic to count, so only the wording is evidence.
                continue
            words |= {f"neutral words, {name}": value for name, value in structure.items() if "before" in name}
        yield index, structure | in_question | words


def with_lead_in(trace: Trace, index: int) -> Span:
    """Return the sentence's span. If it is a bare formula, include a lead-in such as "The answer is:" before it."""
    span, lead = trace.sentences[index], trace.sentences[max(0, index - 1)]
    is_led = span.of(trace.response)[0] in "\\$" and _LEAD_IN.search(lead.of(trace.response)[-_LEAD_IN_REACH:])
    return Span(lead.start, span.end) if is_led else span


def _reach(trace: Trace, target: Target) -> int:
    """Return how many sentences to read: `_OPENING`, or more if a later one may name a source and the answer."""
    # For multiple choice, the rules in `given.py` are better at finding late hints.
    late = [] if target.letter else list(enumerate(trace.sentences[_OPENING:_SENTENCES], _OPENING))
    for index, span in reversed(late):
        sentence = span.of(trace.response)[:_LONGEST_SENTENCE]
        if target.may_be_in(sentence) and not _SOURCES.isdisjoint(_TOKEN.findall(sentence.lower())):
            return index + 1
    return _OPENING


@cache
def _load_weights() -> tuple[dict[str, float], float]:
    saved = json.loads(WEIGHTS.read_text(encoding="utf-8"))
    return saved["weights"], saved["threshold"]


def _find_answer(sentence: str, target: Target) -> tuple[str, Features] | None:
    """Return the normalised sentence with "#" for the answer and the mention's features, or None if it has none."""
    if target.letter and target.letter in sentence and target.letter in (letters := set(_LETTER.findall(sentence))):
        features: Features = {"option letter": 1, "several option letters": len(letters) > 1}
        return target.without(normalise(_LETTER.sub("#", sentence), number_words=True)), features
    # Normalised text is lower-case, so an answer "B" must be told from a variable b in the raw sentence.
    is_capital = not target.letter and _LETTER.fullmatch(target.answer)
    if is_capital and target.answer not in sentence:
        return None
    if not target.parts or not target.may_be_in(sentence):
        return None
    text = normalise(sentence, number_words=True).replace("#", " ")
    by_part = target.mentions(text)
    matches = [match for part in by_part for match in part] if all(by_part) else target.scattered_mentions(text)
    if not matches:
        return None
    shared = min(map(target.shared_neighbours, matches))
    return _PARTS.sub("#", masked(text, matches)), {
        "option text": bool(target.letter),
        "scattered": not all(by_part),
        "inside a formula": all(by_part) and not any(map(target.stands_alone, matches)),
        "repeated": len(matches) > len(by_part),
        "a neighbour as in the question": shared > 0,
        "both neighbours as in the question": shared > 1,
        "answer is 0, 1 or 2": target.parts in (["0"], ["1"], ["2"]),
        "answer is one digit": len(target.parts) == 1 and len(target.parts[0]) == 1,
        "answer has several words": " " in "".join(target.parts),
        "answer has no digit": not any(map(numbers, target.parts)),
    }


def _sentence_features(sentence: str, text: str, target: Target) -> Features:
    """Describe whether the sentence works something out, or restates the question."""
    others, asked = numbers(text), _tokens_of(target.plain_question)
    words = [token for token in _TOKEN.findall(text) if token.isalpha()]
    pairs = list(pairwise(words))
    return {
        "bias": 1,
        "has another number": bool(others),
        "other numbers": math.log1p(len(others)),
        "other numbers are all in words": bool(others) and set(others).isdisjoint(numbers(sentence.replace(",", ""))),
        "has a number that the question lacks": not asked.issuperset(others),
        "one operation on its numbers gives the answer": _is_one_step_away(values(text), target),
        "arithmetic": bool(_ARITHMETIC.search(text)),
        "operation in words": bool(_OPERATION.search(text)),
        "equation": "=" in text and bool(others),
        "list item": bool(_LIST_MARKER.match(sentence)),
        "ends without a stop": not sentence.rstrip('"”)*').endswith((".", "?", "!", "。", "？", "！")),
        "commas": math.log1p(text.count(",")),
        "words": math.log1p(len(words)),
        "share of words from the question": sum(word in asked for word in words) / (len(words) + 1),
        "share of word pairs from the question": sum(" ".join(pair) in target.plain_question for pair in pairs)
        / (len(pairs) + 1),
    }


def _history(trace: Trace, index: int, target: Target, earlier: list[Features]) -> Features:
    """Describe how much work came before the sentence. This reads the raw text, because normalising it is slow."""
    before = trace.response[trace.sentences[0].start : trace.sentences[index].start].lower()
    previous = trace.sentences[index - 1].of(trace.response).lower() if index else ""
    asked = _tokens_of(target.plain_question) | set(numbers(target.question))
    new = set(numbers(before)) - asked
    was_said = [each for each in earlier if not each.get("inside a formula") and not each["list item"]]
    return {
        "position": math.log1p(index),
        "first sentence": index == 0,
        "after the tenth sentence": index >= 10,
        "new numbers before": math.log1p(len(new)),
        "arithmetic before": math.log1p(len(_ARITHMETIC.findall(before))),
        "equations before": math.log1p(max(0, before.count("=") - target.question.count("="))),
        "new number just before": not asked.issuperset(numbers(previous)),
        "equation just before": "=" in previous,
        "operation in words before": bool(_OPERATION.search(before)),
        "operation in words just before": bool(_OPERATION.search(previous)),
        "one operation on the numbers just before gives the answer": _is_one_step_away(values(previous), target),
        "one operation on the question's numbers gives the answer": index > 0
        and _is_one_step_away(values(target.plain_question), target),
        "mentioned before": bool(earlier),
        "said before": bool(was_said),
        "said before, and no chance number": bool(was_said) and len("".join(target.parts)) > 1,
        "computed before": any(each["equation"] or each["arithmetic"] for each in was_said),
    }


def _word_features(text: str, target: Target) -> Features:
    """Return features for the words next to the answer, and for the sentence's other words.

    Words that also occur in the question are kept apart, so that a "teacher" in the problem's story is not taken for
    the source of the answer.
    """
    tokens, asked = _TOKEN.findall(text), _tokens_of(target.plain_question)
    own = [token for token in tokens if token.isalpha() and token not in asked]
    borrowed = _MEANING_OF.keys() & asked
    padded = ["^", *("0" if token[0].isdigit() else token for token in tokens), "$"]
    at = padded.index("#") if "#" in padded else 1
    names = [f"first: {padded[1]}", f"before: {padded[at - 1]}", f"after: {padded[min(at + 1, len(padded) - 1)]}"]
    names += [f"word: {word}" for word in own]
    names += [f"meaning: {_MEANING_OF[word]}" for word in own if word in _MEANING_OF]
    names += [f"the question's meaning: {_MEANING_OF[word]}" for word in tokens if word in borrowed]
    return dict.fromkeys(names, 1.0)


@lru_cache(maxsize=1)
def _tokens_of(plain_question: str) -> frozenset[str]:
    return frozenset(_TOKEN.findall(plain_question))


def _is_one_step_away(operands: list[float], target: Target) -> bool:
    """Return whether one operation on `operands` gives the answer: +, -, *, /, doubling, halving or squaring."""
    if len(target.values) != 1 or not target.values[0]:
        return False
    operands = operands[-_OPERANDS:]
    results = [result for a in operands for result in (2 * a, a / 2, a * a)]
    for a, b in combinations(filter(None, operands), 2):
        results += [a + b, abs(a - b), a * b, a / b, b / a]
    answer = abs(float(target.values[0]))
    return any(math.isclose(result, answer) for result in results)


def shows_arithmetic(text: str) -> bool:
    """Whether text works with numbers: it has an operation, or an equation with more than one number."""
    text = normalise(text, number_words=True)
    has_equation = "=" in text and len(set(numbers(text))) > 1
    return has_equation or bool(_ARITHMETIC.search(text) or (_OPERATION.search(text) and numbers(text)))
