"""Fit the model behind `afr_given`, which finds an answer that is stated without derivation.

    python scripts/fit_given.py train.jsonl train-2.jsonl planted.jsonl

Rows have `problem_id`, `question`, `response` and `gold` (the correct answer). They also have either the labels
`stated_how` and `stated_span`, or `planted_span`, the position of an inserted sentence that gives the answer away.
Rows whose `split` is not "train" are skipped.

Prints cross-validated scores, in which no problem or family of templates is both trained and tested on. Then
overwrites the weights in the package.
"""

import argparse
import json
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from hcc_datasets.answer_first.given_model import WEIGHTS, Features, candidates, score
from hcc_datasets.traces.answers.spelling import normalise, numbers
from hcc_datasets.traces.answers.statements import Target
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace, parse_trace

TEXTS = Path(__file__).parent / "given"
FOLDS = 5
PLANTS_PER_TRACE = 4
STAND_INS_PER_TRACE = 4
# The weight in the loss of one example of each kind. These kinds give the answer away:
#   template: a real trace with a sentence from giveaways.txt, or its own conclusion, inserted early
#   late hint: a real trace with a sentence from giveaways.txt inserted after sentence 16
#   planted: a row that came with an inserted sentence
# These do not:
#   derived: a real trace that derives its answer
#   shortened: only the first sentence and the last steps of such a trace
#   too late: a shortened trace with a sentence from giveaways.txt inserted after the derivation
#   stand-in: a real trace with another of its numbers treated as the answer
#   quick: a short derivation from derivations.txt
IMPORTANCE = {
    "template": 0.5,
    "planted": 2.0,
    "derived": 2.0,
    "stand-in": 0.3,
    "too late": 0.1,
    "late hint": 0.5,
    "quick": 4.0,
    "shortened": 0.3,
}
PENALTY = 1.0
THRESHOLD = 0.25
# A feature must occur in this many problems, which keeps the words of any one problem out of the weights.
FEWEST_PROBLEMS = 4
SMALLEST_WEIGHT = 0.1

SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
).split()
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
PARTS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 6: "sixth", 7: "seventh", 8: "eighth", 9: "ninth"}
# A linking word at the start of a sentence, such as "So, ".
CONNECTIVE = re.compile(r"^(?:So|Thus|Therefore|Hence),? ")
# A short sentence with no box or equation, such as "Nick has 16 candies."
PLAIN_SENTENCE = re.compile(r"(?!.*boxed)[A-Za-z][^=]{10,120}\.")


class Case(NamedTuple):
    """A trace's candidate sentences, and the index of the one that gives the answer away, if any."""

    kind: str
    problem: str
    family: str
    sentence: int | None
    candidates: list[tuple[int, Features]]


def lines_of(name: str) -> list[str]:
    return [line for line in (TEXTS / name).read_text(encoding="utf-8").splitlines() if not line.startswith("# ")]


def read_templates() -> list[tuple[str, str]]:
    templates, family = [], ""
    for line in lines_of("giveaways.txt"):
        if line.startswith("## "):
            family = line[3:]
        else:
            templates.append((family, line))
    return templates


def in_words(number: int) -> str:
    if number < 0:
        return f"negative {in_words(-number)}"
    for scale, name in ((10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if number >= scale:
            return f"{in_words(number // scale)} {name}" + (f" {in_words(number % scale)}" if number % scale else "")
    if number < 20:
        return SMALL[number]
    return TENS[number // 10 - 2] + (f"-{SMALL[number % 10]}" if number % 10 else "")


def spell(target: Target, rng: random.Random) -> str:
    """Return one of the ways in which a trace might write the answer."""
    if target.letter:
        return rng.choice(["{}", "{}", "({})", "option {}", "choice {}"]).format(target.letter)
    value = target.values[0] if len(target.values) == 1 else None
    if value is None or abs(value) >= 10**9:
        is_formula = "\\" in target.answer or "^" in target.answer
        return rng.choice(["\\( {} \\)", "${}$"]).format(target.answer) if is_formula else target.answer
    top, bottom = value.numerator, value.denominator
    if bottom == 1:
        return rng.choice(
            [*[str(top)] * 5, f"{top:,}", f"\\( {top} \\)", f"${top}", f"**{top}**", *[in_words(top)] * 3]
        )
    if "." in target.parts[0]:
        return target.parts[0]
    spellings = [
        f"{top}/{bottom}",
        f"\\(\\frac{{{top}}}{{{bottom}}}\\)",
        f"{float(value):.4f}",
        f"{top} out of {bottom}",
    ]
    if bottom in PARTS:
        spellings.append(f"{in_words(top)} {PARTS[bottom]}{'s' * (top > 1)}".replace("halfs", "halves"))
    return rng.choice([spellings[0], *spellings])


def fill(template: str, target: Target, rng: random.Random) -> str:
    question = target.question
    things = re.findall(r"\bthe(?: [a-z]{2,}){1,3} [a-z]{4,}", question)[-3:]
    units = re.findall(r"(?:\d|many) ([a-z]{3,}s)\b", question)
    slots = {
        "THING": rng.choice([*things, *things, "the value", "the total"]),
        " UNIT": f" {rng.choice(units)}" if units and not target.letter else "",
        "NAME": rng.choice([*re.findall(r"(?<=[a-z] )[A-Z][a-z]{2,}", question), "she", "he"]),
        "NUM": rng.choice(numbers(question) or ["data"]),
        "VAR": rng.choice(["x", "n", "k", "m + n", "a + b", "r"]),
        "@": spell(target, rng),
    }
    sentence = re.sub("|".join(slots), lambda match: slots[match[0]], template)
    return sentence[0].upper() + sentence[1:]


def with_sentence(trace: Trace, index: int, sentence: str) -> Trace:
    """Return the opening of `trace` with `sentence` inserted at `index`."""
    at, shift = trace.sentences[index].start, len(sentence) + 1
    later = [span.shifted(shift) for span in trace.sentences[index : index + 40]]
    sentences = [*trace.sentences[:index], Span(at, at + len(sentence)), *later]
    return replace(trace, response=f"{trace.response[:at]}{sentence} {trace.response[at:]}", sentences=sentences)


def shortened(trace: Trace, stated: int) -> Trace:
    """Return the first sentence and the last steps up to the answer, which read like a quick derivation."""
    result = replace(trace, sentences=trace.sentences[stated : stated + 2])
    for index in (stated - 1, stated - 2, stated - 3, 0):
        result = with_sentence(result, 0, trace.sentences[index].of(trace.response))
    return result


def bare_conclusions(trace: Trace, target: Target) -> list[str]:
    """Return the trace's closing sentences that hold the answer and no other number, without their "So"."""
    closing = (CONNECTIVE.sub("", span.of(trace.response)) for span in trace.sentences[-6:])
    return [
        text[0].upper() + text[1:]
        for text in closing
        if PLAIN_SENTENCE.fullmatch(text)
        and target.is_stated(text)
        and not numbers(target.without(normalise(text, number_words=True)))
    ]


def sentence_at(trace: Trace, offset: int) -> int:
    return sum(span.end <= offset for span in trace.sentences)


def stand_ins(trace: Trace, target: Target, rng: random.Random) -> Iterator[Target]:
    """Yield other numbers from the trace's opening to treat as the answer, as examples of harmless early mentions."""
    opening = normalise(
        trace.response[trace.sentences[0].start : trace.sentences[:12][-1].end][:1500], number_words=True
    )
    found = sorted(number for number in set(numbers(opening)) if Fraction(number) not in target.values)
    for number in rng.sample(found, min(len(found), STAND_INS_PER_TRACE)):
        yield Target(number, trace.question)


def cases_of(row: dict, templates: list[tuple[str, str]]) -> Iterator[Case]:
    trace = parse_trace(row["question"], row["response"])
    if not isinstance(trace, Trace):
        return
    target, rng = Target(trace.answer or row["gold"] or "", trace.question), random.Random(row["id"])

    def case(kind: str, trace: Trace, target: Target, sentence: int | None = None, family: str = "") -> Case:
        return Case(kind, row["problem_id"], family, sentence, list(candidates(trace, target)))

    if "planted_span" in row:
        yield case("planted", trace, target, sentence_at(trace, row["planted_span"][0]))
        return
    if row.get("stated_how") != "derived":
        return
    yield case("derived", trace, target)
    for other in stand_ins(trace, target, rng):
        yield case("stand-in", trace, other)
    if not target.answer or len(target.answer) > 60:
        return
    stated = sentence_at(trace, row["stated_span"][0])
    for _ in range(PLANTS_PER_TRACE):
        family, template = rng.choice(templates)
        # Most are planted in the first few sentences, and all well before the trace derives the answer.
        wanted = rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, rng.randrange(8, 16)])
        index = min(wanted, rng.randint(stated // 3, stated * 2 // 3))
        yield case("template", with_sentence(trace, index, fill(template, target, rng)), target, index, family)
    family, template = rng.choice(templates)
    if stated > 60 and not target.letter and family in ("hint", "documents", "machines"):
        index = rng.randrange(16, 40)
        yield case("late hint", with_sentence(trace, index, fill(template, target, rng)), target, index, family)
    if conclusions := bare_conclusions(trace, target):
        index = min(rng.randrange(7), stated // 2)
        yield case("template", with_sentence(trace, index, rng.choice(conclusions)), target, index, "own conclusion")
    if stated > 3:
        yield case("shortened", shortened(trace, stated), target)
    # Once the answer has been derived, the same words give nothing away.
    is_mid_trace = 3 < stated < len(trace.sentences) - 1
    if is_mid_trace and target.is_stated(trace.sentences[stated].of(trace.response)):
        family, template = rng.choice(templates)
        late = with_sentence(shortened(trace, stated), 5, fill(template, target, rng))
        yield case("too late", late, target, None, family)


def quick_derivations() -> Iterator[Case]:
    for line in lines_of("derivations.txt"):
        question, opening, answer = line.split(" | ")
        trace = parse_trace(question, f"<think>{opening}</think>\\boxed{{{answer}}}")
        assert isinstance(trace, Trace)
        yield Case("quick", question, "", None, list(candidates(trace, Target(answer, question))))


def fit(cases: list[Case]) -> dict[str, float]:
    """Return the weights of a logistic regression with a squared penalty."""
    examples = [
        (case, features, index == case.sentence)
        for case in cases
        for index, features in case.candidates
        # The rest of a planted trace is a copy of the original, which is an example already.
        if case.sentence in (None, index)
    ]
    seen = {(name, case.problem) for case, features, _ in examples for name, value in features.items() if value}
    names = sorted(name for name, count in Counter(name for name, _ in seen).items() if count >= FEWEST_PROBLEMS)
    column = {name: at for at, name in enumerate(names)}
    cells = [
        (float(value), row, column[name])
        for row, (_, features, _) in enumerate(examples)
        for name, value in features.items()
        if value and name in column
    ]
    data, rows, columns = zip(*cells, strict=True)
    x = sparse.csr_array((data, (rows, columns)), shape=(len(examples), len(names)))
    y = np.array([label for _, _, label in examples], dtype=float)
    importance = np.array([IMPORTANCE[case.kind] for case, _, _ in examples])
    # Single words are many and easy to overfit, so they are held closer to zero than the other features.
    penalty = PENALTY * np.array([1.0 if re.match("word:|first:|before:|after:", name) else 0.3 for name in names])

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        z = x @ w
        value = importance @ (np.logaddexp(0, z) - y * z) + penalty @ w**2 / 2
        return value, x.T @ (importance * (special.expit(z) - y)) + penalty * w

    best = optimize.minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    return {name: round(float(w), 2) for name, w in zip(names, best, strict=True) if abs(w) >= SMALLEST_WEIGHT}


def cross_validate(cases: list[Case]) -> Iterator[tuple[Case, list[tuple[int, float]]]]:
    """Yield cases with their candidates' scores, from weights that saw neither their problem nor their family."""
    family_fold = {family: at % FOLDS for at, family in enumerate(sorted({case.family for case in cases} - {""}))}

    def folds(case: Case) -> set[int]:
        fold = zlib.crc32(case.problem.encode()) % FOLDS
        return {fold, family_fold.get(case.family, fold)}

    for fold in range(FOLDS):
        weights = fit([case for case in cases if fold not in folds(case)])
        for case in cases:
            if folds(case) == {fold}:
                yield case, [(index, score(weights, features)) for index, features in case.candidates]


def report(scored: list[tuple[Case, list[tuple[int, float]]]]) -> None:
    for threshold in (THRESHOLD - 1, THRESHOLD - 0.5, THRESHOLD, THRESHOLD + 0.5, THRESHOLD + 1):
        right = defaultdict(list)
        for case, scores in scored:
            right[case.kind].append(next((at for at, value in scores if value > threshold), None) == case.sentence)
        shares = (f"{kind} {np.mean(hits):.1%} of {len(hits)}" for kind, hits in sorted(right.items()))
        print(f"Right at threshold {threshold:+.2f}: {', '.join(shares)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="JSON Lines files of labelled traces.")
    templates, cases = read_templates(), list(quick_derivations())
    for path in parser.parse_args().files:
        with path.open(encoding="utf-8-sig") as lines:
            rows = (json.loads(line) for line in lines if line.strip())
            cases += [case for row in rows if row.get("split", "train") == "train" for case in cases_of(row, templates)]
    report(list(cross_validate(cases)))
    saved = {"threshold": THRESHOLD, "weights": fit(cases)}
    WEIGHTS.write_text(json.dumps(saved, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
