"""Grade the outputs of `hcc eval`, and summarise the results."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from datasets.utils import tqdm

from hcc_datasets.corpus.rates import answer_first_rate
from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.evaluation import evalplus
from hcc_datasets.experiments.evaluation.overthinking import AFTER, by_verdict, describe_overthinking, measure_outputs
from hcc_datasets.grading.grader import UNDECIDED, Grader, Verdict
from hcc_datasets.intervals import Estimate, mean, rate, ratio, share
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.storage import write_json, write_lines
from hcc_datasets.traces.delimiters import reply_of

FORMAT_VERSION = 1
RESULTS, SUMMARY = "results.jsonl", "summary.json"
_UNFINISHED = (Verdict.TRUNCATED.value, Verdict.UNFINISHED.value)
NEVER_ANSWERED = (*_UNFINISHED, Verdict.NO_ANSWER.value)


def graded(outputs: Sequence[Entry], passed: Mapping[tuple[str, str], bool] | None = None) -> list[Entry]:
    """Return each output with its verdict, from the grader or, for programs, from EvalPlus's results in `passed`."""
    has_gold = passed is not None or any(output["gold"] for output in outputs)
    grader, results = Grader() if has_gold and passed is None else None, []
    for number, output in enumerate(tqdm(outputs, desc="Grading", delay=2, leave=False)):
        if grader:
            verdict = grader.grade(output["response"], gold=output["gold"], truncated=output["truncated"])
        elif output["truncated"] or reply_of(output["response"]) is None:
            verdict = Verdict.TRUNCATED if output["truncated"] else Verdict.UNFINISHED
        elif passed is None:
            verdict = Verdict.NO_GOLD
        elif (key := tuple(evalplus.as_sample(output).values())) in passed:
            verdict = Verdict.CORRECT if passed[key] else Verdict.WRONG  # type: ignore[index]
        else:
            raise HCCError(
                f"EvalPlus's results lack this run's solution of {key[0]}. Rerun EvalPlus on {evalplus.SAMPLES}."
            )
        results.append(
            {
                "problem_id": digest_of([output["question"] or str(output.get("row", number)), output["gold"]]),
                "verdict": verdict.value,
                **output,
            }
        )
    return results


def summarise(results: Sequence[Entry], output: Path, *, cutter: Any, about: Mapping[str, Any]) -> dict[str, Any]:
    """Write the results and their summary to `output`, and return the summary.

    Accuracy is over all outputs. Outputs that the grader could not judge lower it, but are counted separately from
    wrong answers.
    """
    verdicts = Counter(result["verdict"] for result in results)
    has_gold = not verdicts.keys() <= {Verdict.NO_GOLD.value, *_UNFINISHED} or any(each["gold"] for each in results)
    accuracy = _share(results, Verdict.CORRECT.value) if has_gold else Estimate()
    if cutter:
        results = [each | more for each, more in zip(results, measure_outputs(results, cutter), strict=True)]
    measured = [result[AFTER] > 0 for result in results if result.get(AFTER) is not None]
    finished = [_trace(result) for result in results if result["verdict"] not in _UNFINISHED]
    rates = answer_first_rate(finished, answer="box")
    groups: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for column, value in result["groups"].items():
            groups[column][value].append(result)
    summary = {
        "hcc_format_version": FORMAT_VERSION,
        **about,
        "problems": len({result["problem_id"] for result in results}),
        "outputs": len(results),
        "accuracy": accuracy.value,
        "accuracy_interval": [accuracy.low, accuracy.high],
        "pass_at_k": _pass_at_k(results) if has_gold else {},
        "verdicts": {
            verdict.value: verdicts[verdict.value]
            for verdict in Verdict
            if verdict is not Verdict.NO_GOLD or not has_gold
        },
        "never_answered": _share(results, *NEVER_ANSWERED),
        "tokens": mean(
            [math.nan if each["completion_tokens"] is None else each["completion_tokens"] for each in results], lowest=0
        ),
        "characters": mean([len(result["response"]) for result in results], lowest=0),
        "answer_first_rate": rates.answer_first,
        "given_rate": rates.given,
        "continuation_rate": share(sum(measured), len(measured)),
        "overthinking": by_verdict(results) if cutter else None,
        "by": {
            column: {
                name: {"outputs": len(some), "accuracy": _share(some, "correct")}
                for name, some in sorted(values.items())
            }
            for column, values in groups.items()
            if has_gold
        },
    }
    write_lines(output / RESULTS, results)
    write_json(output / SUMMARY, summary)
    return summary


def report(summary: Mapping[str, Any]) -> list[str]:
    verdicts = ", ".join(f"{count:,} {name}" for name, count in summary["verdicts"].items() if count)
    unit = "characters" if math.isnan(summary["tokens"].value) else "tokens"
    passes = ", ".join(f"pass@{k}: {estimate.format()}" for k, estimate in summary["pass_at_k"].items())
    lines = [
        f"{passes}, from {verdicts}." if passes else f"There are no gold answers, so there is no accuracy: {verdicts}.",
        f"Mean length: {summary[unit].format(',.0f')} {unit}. Never answered: {summary['never_answered'].format()}.",
        f"Answer first: {Estimate(summary['answer_first_rate']).format()}. "
        f"Continues after the conclusion: {summary['continuation_rate'].format()}.",
    ]
    if summary["overthinking"]:
        lines += describe_overthinking(summary["overthinking"], summary["outputs"])
    if undecided := sum(summary["verdicts"][verdict.value] for verdict in UNDECIDED):
        lines.append(f"Warning: {undecided:,} outputs could not be graded, and count as not correct.")
    for column, groups in summary["by"].items():
        lines.append(
            f"By {column}: " + ", ".join(f"{name} {each['accuracy'].value:.1%}" for name, each in groups.items())
        )
    return lines


def _share(results: Sequence[Entry], *verdicts: str) -> Estimate:
    """Return the share of results with one of `verdicts`, with its interval.

    Several outputs for one problem are not independent, so in that case the interval resamples problems.
    """
    every = Counter(result["problem_id"] for result in results)
    hits = Counter(result["problem_id"] for result in results if result["verdict"] in verdicts)
    if len(every) == len(results):
        return share(hits.total(), len(results))
    return ratio([hits[key] for key in every], list(every.values()))


def _pass_at_k(results: Sequence[Entry]) -> dict[str, Estimate]:
    """Return the chance that some of k samples of a problem is correct, for k = 1, 2, 4 and up to all of them.

    This is the unbiased estimator of Chen et al., arXiv 2107.03374, averaged over the problems.
    """
    samples = Counter(result["problem_id"] for result in results)
    correct = Counter(result["problem_id"] for result in results if result["verdict"] == Verdict.CORRECT.value)
    fewest, found = min(samples.values()), {}
    for k in sorted({fewest, *(2**power for power in range(fewest.bit_length()))}):
        chances = np.array([1 - math.comb(n - correct[key], k) / math.comb(n, k) for key, n in samples.items()])
        found[str(k)] = rate(chances)
    return found


def _trace(result: Entry) -> Entry:
    return {"question": result["question"], "response": result["response"]}
