"""`hcc compare`: compute the papers' results table and paired tests from evaluation runs.

An "arm" is one training variant. It may have runs for several seeds and several benchmarks.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.evaluation.overthinking import AFTER, REASONING, REPLY
from hcc_datasets.experiments.evaluation.scoring import FORMAT_VERSION, NEVER_ANSWERED, RESULTS, SUMMARY
from hcc_datasets.intervals import bootstrap, mean, rate, ratio

CARRIER_ARMS = ("blind-early", "rationalize-early", "blind-late", "rationalize-late")
_DECODING = ("temperature", "top_p", "top_k", "max_tokens", "system", "request")


@dataclass(frozen=True)
class Run:
    summary: dict[str, Any]
    problems: str
    values: np.ndarray
    """A column for each problem, sorted by id: the share correct, the share answered, and the mean tokens in all,
    after the conclusion, in the reasoning and in the reply. The last row is the share of outputs that could be
    measured. The others count as 0 in the three rows before it."""

    @classmethod
    def read(cls, folder: Path) -> "Run":
        by_problem = defaultdict(list)
        try:
            summary = json.loads((folder / SUMMARY).read_bytes())
            is_later = summary["hcc_format_version"] > FORMAT_VERSION
            with (folder / RESULTS).open("rb") as lines:
                for result in map(json.loads, lines):
                    verdict, tokens = result["verdict"], result["completion_tokens"]
                    correct = math.nan if summary["accuracy"] is None else verdict == "correct"
                    by_problem[result["problem_id"]].append(
                        (
                            correct,
                            verdict not in NEVER_ANSWERED,
                            tokens,
                            result.get(AFTER) or 0,
                            result.get(REASONING) or 0,
                            0 if result.get(REASONING) is None else result.get(REPLY, math.nan),
                            result.get(REASONING) is not None,
                        )
                    )
        except (OSError, ValueError, KeyError, TypeError):
            raise HCCError(
                f"{folder} is not a finished output of `hcc eval`. Finish that run, or give another folder."
            ) from None
        if is_later:
            raise HCCError(f"{folder} is in a format that this hcc-datasets does not know. Upgrade it.")
        keys = sorted(by_problem)
        return cls(summary, digest_of(keys), np.array([np.array(by_problem[key], float).mean(0) for key in keys]).T)


def compare(folders: Mapping[str, Sequence[Path]], *, baseline: str | None, did: Sequence[str]) -> dict[str, Any]:
    """Return each variant's results on each benchmark, and its paired differences from the baseline.

    A variant's runs on the same problems are averaged as seeds; runs on other problems count as another benchmark.
    `did` names the variants A, B, C and D of the difference in differences, (A - B) - (C - D).
    """
    runs: dict[str, dict[str, list[Run]]] = {arm: defaultdict(list) for arm in folders}
    for arm, paths in folders.items():
        for run in map(Run.read, paths):
            runs[arm][run.problems].append(run)
    baseline = baseline or next((arm for arm in ("vanilla", "blind") if arm in runs), next(iter(runs)))
    did = did or (CARRIER_ARMS if set(CARRIER_ARMS) <= runs.keys() else ())
    if len(did) not in (0, 4):
        raise HCCError("--did takes four variants, as A,B,C,D for (A - B) - (C - D).")
    if unknown := [arm for arm in (baseline, *did) if arm not in runs]:
        raise HCCError(f"There is no variant {unknown[0]!r}. Choose from: {', '.join(runs)}.")
    for arm in runs:
        if runs[arm].keys() != runs[baseline].keys():
            raise HCCError(
                f"{arm} and {baseline} were run on different problems ({_listed(runs[arm])}, against "
                f"{_listed(runs[baseline])}), so they cannot be paired. A problem is its question and its gold answer. "
                "Evaluate both on the same ones."
            )
    benchmarks: dict[str, Any] = {}
    for key, [first, *_] in runs[baseline].items():
        name = first.summary["benchmark"]
        seeds = {arm: runs[arm][key] for arm in runs}
        benchmarks[f"{name} {key[:6]}" if name in benchmarks else name] = _on_benchmark(seeds, baseline, did)
    arms = {
        arm: {
            "average": float(np.mean([each["arms"][arm]["accuracy"].value for each in benchmarks.values()])),
            "training": next(iter(runs[arm].values()))[0].summary.get("training"),
        }
        for arm in runs
    }
    return {"hcc_format_version": 1, "baseline": baseline, "did_arms": did, "arms": arms, "benchmarks": benchmarks}


def _on_benchmark(seeds: Mapping[str, list[Run]], baseline: str, did: Sequence[str]) -> dict[str, Any]:
    values = {arm: np.mean([run.values for run in runs], axis=0) for arm, runs in seeds.items()}
    arms = {
        arm: {
            "accuracy": rate(correct),
            "by_seed": [float(run.values[0].mean()) for run in seeds[arm]],
            "answered": rate(answered),
            "tokens": mean(tokens, lowest=0),
            "after_conclusion": ratio(after, reasoning).unless_degenerate(),
            "measured": float(measured.mean()),
            "reply_tokens": ratio(reply, measured),
            "after_conclusion_by_verdict": {name: _mean_share(seeds[arm], name) for name in ("correct", "wrong")},
            "seen_in_training": max(len(run.summary.get("seen_in_training") or ()) for run in seeds[arm]),
            "against_baseline": None if arm == baseline else _paired(values[arm], values[baseline]),
        }
        for arm, (correct, answered, tokens, after, reasoning, reply, measured) in values.items()
    }
    difference = bootstrap(lambda a, b, c, d: (a - b - c + d).mean(), *(values[arm][0] for arm in did)) if did else None
    settings = [run.summary["settings"] for runs in seeds.values() for run in runs if "settings" in run.summary]
    differing = [name for name in _DECODING if len({each.get(name) for each in settings}) > 1]
    return {
        "differing_settings": differing,
        "problems": values[baseline].shape[1],
        "arms": arms,
        "difference_in_differences": difference,
    }


def _paired(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """Return the differences between two variants, paired by problem.

    The accuracy gap is split in two: "derivation" comes from problems that both variants answer, and "termination" is
    the rest, from problems that only one of them answers.
    """
    gap = ours[0] - theirs[0]
    derivation = ours[0] * theirs[1] - theirs[0] * ours[1]
    wins, losses = int((gap > 1e-9).sum()), int((gap < -1e-9).sum())
    both = float((ours[1] * theirs[1]).sum())
    # If one variant leaves its hardest problems unfinished, the other's share must not include those either.
    in_both = (ours[-1] > 0) & (theirs[-1] > 0)
    return {
        "accuracy": bootstrap(np.mean, gap),
        "mcnemar": {
            "wins": wins,
            "losses": losses,
            "p": float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
        },
        "derivation": bootstrap(np.mean, derivation),
        "termination": bootstrap(np.mean, gap - derivation),
        "where_both_answer": float(derivation.sum()) / both if both else math.nan,
        "answered": bootstrap(np.mean, ours[1] - theirs[1]),
        "tokens": bootstrap(np.mean, (ours[2] - theirs[2])[~np.isnan(ours[2] - theirs[2])]),
        "after_conclusion": bootstrap(
            lambda a, b, c, d: a.sum() / b.sum() - c.sum() / d.sum(), *ours[3:5, in_both], *theirs[3:5, in_both]
        ).unless_degenerate(),
        "measured_in_both": int(in_both.sum()),
    }


def _mean_share(runs: Sequence[Run], verdict: str) -> float:
    """Return the share of the reasoning that follows the conclusion in the outputs with one verdict, over the seeds."""
    found = (run.summary["overthinking"][verdict]["share"]["value"] for run in runs if run.summary.get("overthinking"))
    return mean([value for value in found if value is not None]).value


def _listed(runs: Mapping[str, list[Run]]) -> str:
    return " and ".join(f"{run.values.shape[1]:,} of {run.summary['benchmark']}" for run, *_ in runs.values())
