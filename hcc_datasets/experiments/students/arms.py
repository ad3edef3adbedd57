"""`hcc arms`: write one corpus in each of the training variants ("arms") that the papers compare."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from datasets.utils import tqdm

from hcc_datasets.columns.answer_first import afr
from hcc_datasets.columns.cuts import Cut, OpenEnded, Prediction
from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.errors import HCCError
from hcc_datasets.grading.grader import Grader, Verdict
from hcc_datasets.labelling.journal import Journal
from hcc_datasets.labelling.labels import read_labels
from hcc_datasets.layouts.examples import Example
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.selection import is_programming
from hcc_datasets.storage import write_json, write_lines
from hcc_datasets.traces.answers.marked import last_box
from hcc_datasets.traces.trace import Trace

ARMS = ("vanilla", "hcc", "random", "heuristic", "editor", "excised", "dropped", "gold")
# A word that starts another approach, as in "Alternatively, use the sine rule."
_BRANCHING = re.compile(r"\b(?:perhaps|another|alternatively)\b", re.I)
_HEURISTIC_SHARE = 0.1
_BISECTIONS = 40

Responses = list[str | None]


@dataclass
class Arms:
    """The training variants of one corpus, as one method each.

    Each method returns a response for every example, or None to leave that example out. A trace that cannot be cut
    stays whole.
    """

    examples: Sequence[Example]
    cutter: HCCCutter
    journal: Journal
    labels: Path | None
    seed: int

    def vanilla(self) -> Responses:
        return [example.response for example in self.examples]

    def hcc(self) -> Responses:
        return self._responses(self._cuts)

    def random(self) -> Responses:
        """Cut a random share of each trace's tokens from its end, in whole sentences.

        All shares are raised to one exponent, found by bisection, so that the total removed matches the `hcc` variant.
        """
        judged = [index for index, cut in self._cuts.items() if cut.is_judged]
        options = {index: _removable(self._traces[index], self._predictions[index].token_counts) for index in judged}
        draws = dict(zip(options, np.random.default_rng(self.seed).random(len(options)), strict=True))
        wanted, low, high = sum(cut.removed_tokens for cut in self._cuts.values()), -20.0, 20.0
        tried: list[tuple[float, dict[int, int]]] = []
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            kept = {i: int(abs(each - draws[i] ** 2**middle * each[0]).argmin()) for i, each in options.items()}
            removed = sum(options[index][last] for index, last in kept.items())
            low, high = (middle, high) if removed > wanted else (low, middle)
            tried.append((abs(removed - wanted), kept))
        kept = min(tried, key=lambda pair: pair[0])[1]
        return self._responses({i: Cut.after(last, self._traces[i], *self._predictions[i]) for i, last in kept.items()})

    def heuristic(self) -> Responses:
        """Drop the tenth of the traces whose paragraphs most often try another approach.

        This is our approximation of Li et al., arXiv 2604.01702.
        """
        steps = ([step for step in re.split(r"\n\s*\n", each.response) if step.strip()] for each in self.examples)
        scores = [np.mean([bool(_BRANCHING.search(step)) for step in each]) for each in steps]
        dropped = set(np.argsort(np.negative(scores), kind="stable")[: round(_HEURISTIC_SHARE * len(scores))].tolist())
        return [None if index in dropped else response for index, response in enumerate(self.vanilla())]

    def editor(self) -> Responses:
        """Cut each trace where the editor, the large model that `hcc label` asks, labelled it."""
        if not self.labels:
            raise HCCError("The editor variant needs labels. Run `hcc label`, and give its labels.jsonl as --labels.")
        labelled = {(row.trace.question, row.trace.reasoning): row.last_kept for row in read_labels([self.labels])[0]}
        cuts = {
            index: Cut.after(labelled[key], trace, *[np.ones(len(trace.sentences))] * 2)
            for index, trace in self._traces.items()
            if (key := (trace.question, trace.reasoning)) in labelled
        }
        if not cuts:
            raise HCCError(f"{self.labels} labels none of these traces. Run `hcc label` on this corpus.")
        return self._responses(cuts)

    def excised(self) -> Responses:
        """Delete each given answer, meaning a sentence that states the answer before it has been derived."""
        return [result["afr_response"] for result in self._answer_first]

    def dropped(self) -> Responses:
        """Leave out each trace that has a given answer."""
        return [None if result["afr_given"] else result["afr_response"] for result in self._answer_first]

    def gold(self) -> Responses:
        """Replace each trace with the reference solution."""
        if not any(example.solution for example in self.examples):
            raise HCCError("The gold variant needs a `solution` column. Add one, or leave that variant out.")
        return [_boxed(example) if example.solution else None for example in self.examples]

    def _responses(self, cuts: dict[int, Cut]) -> Responses:
        return [cuts[index].response if index in cuts else each.response for index, each in enumerate(self.examples)]

    @cached_property
    def _answer_first(self) -> list[dict[str, Any]]:
        return afr.measure([example.row() for example in self.examples])

    @cached_property
    def _traces(self) -> dict[int, Trace]:
        parsed = (Exchange(example.question, example.response).parse() for example in self.examples)
        return {index: trace for index, trace in enumerate(parsed) if isinstance(trace, Trace)}

    @cached_property
    def _predictions(self) -> dict[int, Prediction]:
        keys = {
            index: self.examples[index].id
            for index, trace in self._traces.items()
            if self.cutter.programming or not is_programming(self.examples[index].row(), trace)
        }
        left = {key: self._traces[index] for index, key in keys.items() if key not in self.journal}
        for key, prediction in zip(tqdm(left, desc="Cutting"), self.cutter.predict(left.values()), strict=False):
            arrays = {name: values.tolist() for name, values in prediction._asdict().items()}
            self.journal.add(key, {**arrays, "open_ended": isinstance(prediction, OpenEnded)})
        return {index: _stored_prediction(self.journal[key]) for index, key in keys.items()}

    @cached_property
    def _cuts(self) -> dict[int, Cut]:
        return {index: self.cutter.decide(self._traces[index], each) for index, each in self._predictions.items()}


def _stored_prediction(stored: dict[str, Any]) -> Prediction:
    kind = OpenEnded if stored.get("open_ended") else Prediction
    return kind(np.array(stored["probabilities"]), np.array(stored["token_counts"]))


def write_arms(
    examples: Sequence[Example],
    names: Sequence[str],
    output: Path,
    cutter: HCCCutter,
    *,
    labels: Path | None,
    seed: int,
) -> dict[str, dict[str, int]]:
    if unknown := [name for name in names if name not in ARMS]:
        raise HCCError(f"There is no arm {unknown[0]!r}. Choose from: {', '.join(ARMS)}.")
    summary = {}
    with Journal.open(output, "arms", {"cutter": cutter.stored.digest()}) as journal:
        arms = Arms(examples, cutter, journal, labels, seed)
        # The editor and gold variants can fail on missing input, so try them before the slow pass of the cutter.
        for name in sorted(names, key=lambda name: name not in ("editor", "gold")):
            treat: Callable[[], Responses] = getattr(arms, name)
            kept = [(example, response) for example, response in zip(examples, treat(), strict=True) if response]
            write_lines(
                output / f"{name}.jsonl", ({**example.row(response), "arm": name} for example, response in kept)
            )
            summary[name] = {
                "rows": len(kept),
                "changed": sum(example.response != response for example, response in kept),
                "characters": sum(len(response) for _, response in kept),
            }
    write_json(output / "summary.json", summary)
    return summary


def _removable(trace: Trace, counts: np.ndarray) -> np.ndarray:
    """Return, for each sentence, the number of tokens that a cut after it would remove."""
    counts = np.where([index in trace.answer_block for index in range(len(counts))], 0, counts)
    return counts.sum() - counts.cumsum()


def _boxed(example: Example) -> str:
    """Return the reference solution with a boxed answer, so that every variant teaches the same answer format."""
    if last_box(example.solution) or not example.gold:
        return example.solution
    return f"{example.solution.partition('####')[0].rstrip()}\n\nThe answer is \\boxed{{{example.gold}}}."


def correct_ones(examples: list[Example], grader: Grader, left_out: Counter[str]) -> list[Example]:
    """Return the examples whose answer is correct, and count the others in `left_out` by verdict."""
    verdicts = [grader.grade(example.response, gold=example.gold) for example in examples]
    left_out.update(verdict.value for verdict in verdicts if verdict is not Verdict.CORRECT)
    return [example for example, verdict in zip(examples, verdicts, strict=True) if verdict is Verdict.CORRECT]
