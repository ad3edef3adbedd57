"""Measure the cutter's risk on labels of the user's own corpus, and find the risk setting that meets a wanted risk."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import Ruler
from hcc_datasets.layouts.selection import is_programming
from hcc_datasets.sources.source import Source
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.status import Status

RISKS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2)
_Z = 1.959964


def risks_to_try(cutter: HCCCutter) -> list[float]:
    """Return the usual risk settings and the cutter's own, lowest first, as far as its calibration supports them."""
    lowest = decisions.lowest_risk((cutter.config.calibration or {}).get("curve", ()))
    return [risk for risk in sorted({*RISKS, cutter.risk}) if risk >= lowest]


def measure_risk(labels: Sequence[LabelledTrace], cutter: HCCCutter, wanted: float) -> dict[str, Any]:
    """Score the cutter on `labels`, which must be of a random sample.

    The settings are tried from the most careful upwards, until the upper end of the interval for premature cuts
    passes `wanted`. Since that order is fixed beforehand, the bound holds for the setting that is chosen
    (Angelopoulos et al., "Learn then Test", arXiv 2110.01052).
    """
    from hcc_datasets.intervals import ratio, share

    rulers, predictions = list(map(Ruler.of, labels)), list(cutter.predict(row.trace for row in labels))
    is_spared = [not cutter.programming and is_programming(row.fields, row.trace) for row in labels]

    def scores(risk: float | None) -> dict[str, Any]:
        choices = (cutter.choose(row.trace, each, risk=risk) for row, each in zip(labels, predictions, strict=True))
        kept = [
            -1 if isinstance(choice.last_kept, Status) or spared else choice.last_kept
            for choice, spared in zip(choices, is_spared, strict=True)
        ]
        early, removed, removable = np.array([ruler.outcome(last) for ruler, last in zip(rulers, kept, strict=True)]).T
        count = int(early.sum())
        return {"premature_rows": count, "premature": share(count, len(kept)), "recovered": ratio(removed, removable)}

    passing = []
    for risk in risks_to_try(cutter):
        found = scores(risk)
        if found["premature"].high > wanted:
            break
        passing.append({"risk": risk, **found})
    return {
        "labels": len(labels),
        "labelled_by": sorted({row.labeller for row in labels}),
        "keep_check": cutter.options.keep_check,
        "programming": cutter.programming,
        **scores(None),
        "wanted": wanted,
        # With no premature cut among n labels, the interval ends at z² / (n + z²).
        "labels_needed": math.ceil(_Z**2 / wanted - _Z**2),
        "setting": passing[-1] if passing else None,
    }


def describe_risk(found: Mapping[str, Any]) -> list[str]:
    lines = [
        f"On {found['labels']:,} random traces of this corpus, labelled by {' and '.join(found['labelled_by'])}, "
        f"{found['premature'].format()} are cut too early and {found['recovered'].format('.0%')} of the removable "
        "text is removed."
    ]
    if found["caveats"]:
        lines.append(f"That may not hold for the whole corpus: {'; '.join(found['caveats'])}.")
    wanted = f"at most {found['wanted']:.1%}"
    if setting := found["setting"]:
        lines.append(
            f"--risk {setting['risk']} is the highest setting that is shown to cut {wanted} too early here: it cuts "
            f"{setting['premature'].format()}, and removes {setting['recovered'].format('.0%')} of the removable text."
        )
    elif found["labels"] < found["labels_needed"]:
        lines.append(
            f"That is too few labels to show that {wanted} is cut too early. It takes at least "
            f"{found['labels_needed']:,}, and more if any of them is cut too early."
        )
    else:
        lines.append(
            f"No risk setting is shown to cut {wanted} too early here. Label more traces, send the unsure ones to an "
            "editor, or adapt the cutter with `hcc train --from shipped`."
        )
    return lines


def scope_of(source: Source, limit: int | None, cutter: HCCCutter) -> str:
    """Return a digest of which traces a command reads. A measured risk holds for those alone."""
    files = [
        f"{split} {file.name} {source.commit or file.filesystem.size(file.location)}"
        for split, some in source.splits.items()
        for file in some
    ]
    columns = cutter.columns
    return digest_of([*source.names, *files, repr((limit, columns.question, columns.responses, columns.reasoning))])


def read_own_risk(path: Path) -> dict[str, Any]:
    """Return the summary of an audit that found a risk setting."""
    path = path / "summary.json" if path.is_dir() else path
    try:
        summary = json.loads(path.read_bytes())
        setting = summary["own_risk"]["setting"]
    except (OSError, ValueError, KeyError, TypeError):
        raise HCCError(
            f"{path} is not the summary of an audit with labels. Run `hcc audit` with --labels or --server."
        ) from None
    if not setting:
        raise HCCError(f"The audit in {path.parent} found no setting that meets its wanted risk. Its report says why.")
    return summary


def checked_for(summary: Mapping[str, Any], scope: str, cleaner: Cleaner) -> dict[str, Any]:
    """Return what the card says of an audit's measurement, once it is known to hold for this run."""
    found, cutter = summary["own_risk"], cleaner.cutter
    differences = {
        "another source, config, split, limit or column": found["scope"] != scope,
        "another cutter": summary["cutter"] != cutter.stored.digest(),
        "another --keep-check": found["keep_check"] != cutter.options.keep_check,
        "another --programming": found["programming"] != cleaner.triage.programming,
    }
    if other := [name for name, differs in differences.items() if differs]:
        raise HCCError(f"That audit measured the risk with {' and '.join(other)}. Audit again as you will clean.")
    setting = found["setting"]
    is_narrowed = bool(cleaner.triage.selection.values or cleaner.triage.grader)
    return {
        "caveats": found["caveats"] + ["it was measured on all rows, and only some were cut"] * is_narrowed,
        "labels": found["labels"],
        "labelled_by": found["labelled_by"],
        "premature_rows": setting["premature_rows"],
        "bound": setting["premature"]["high"],
    }
