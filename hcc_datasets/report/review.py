"""The data behind the report's review mode.

Every offset is computed here, because JavaScript counts UTF-16 units where we count characters.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from hcc_datasets.columns.cuts import Prediction
from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.columns.prediction import expected_loss
from hcc_datasets.digests import digest_of
from hcc_datasets.labelling.corrections import trained_on
from hcc_datasets.labelling.labels import FORMAT_VERSION
from hcc_datasets.labelling.scores import SLACK
from hcc_datasets.layouts.examples import Example
from hcc_datasets.report.survey import Case
from hcc_datasets.traces.answers.search import find_matches
from hcc_datasets.traces.spans import ink
from hcc_datasets.traces.trace import Trace

MOST_RANDOM, MOST_UNSURE = 300, 100


def queues(cases: Sequence[Case], cutter: HCCCutter) -> dict[str, list[Case]]:
    """The random queue keeps the order in which the sample was drawn, so a reviewer may stop anywhere."""
    is_seen = trained_on(cutter.config.calibration)
    judged = [case for case in cases if case.cut.is_judged and not is_seen(cast(Trace, case.found.trace))]
    return {"random": judged[:MOST_RANDOM], "unsure": sorted(judged, key=_doubt, reverse=True)[:MOST_UNSURE]}


def review_data(cases: Sequence[Case], cutter: HCCCutter) -> dict[str, Any]:
    queued = queues(cases, cutter)
    in_either = {case.name: case for queue in queued.values() for case in queue}
    traces = {name: _for_review(case) for name, case in in_either.items()}
    ids = (f"{name} {each['id']} {each['cut']}" for name, each in traces.items())
    return {
        "storage": f"hcc-review-{digest_of([cutter.stored.digest(), *ids])}",
        "queues": {name: [case.name for case in queue] for name, queue in queued.items()},
        "traces": traces,
    }


def _doubt(case: Case) -> float:
    return expected_loss(cast(Prediction, case.prediction), case.cut, cast(Trace, case.found.trace))


def _for_review(case: Case) -> dict[str, Any]:
    trace = cast(Trace, case.found.trace)
    example, cut = Example.of(trace), case.cut.last_kept(trace)
    shift = example.response.index(trace.reasoning) - trace.sentences[0].start
    inked = np.cumsum([ink(text) for text in trace.texts])
    return {
        "id": example.id,
        "row": {"format_version": FORMAT_VERSION, "question": example.question, "response": example.response},
        "ends": [end + shift for _, end in trace.sentences],
        "cut": cut,
        # A label on this sentence or a later one makes the cutter's cut too early.
        "provesEarly": int(np.searchsorted(inked, inked[cut] + SLACK, side="right")),
        "mentions": np.flatnonzero(find_matches(trace).reached.any(1)).tolist(),
        "neverRemoved": list(trace.answer_block),
    }
