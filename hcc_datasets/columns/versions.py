"""Choose which version of an adapted cutter reads a trace: the latest that was adapted to the trace's group."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.risk_groups import risk_group
from hcc_datasets.traces.trace import Trace

Result = TypeVar("Result")


def version_for(config: Any, trace: Trace) -> int:
    """Return an index into `HCCModel.versions()`."""
    if not config.adapted_groups:
        return 0
    group = risk_group(Endings(trace, np.zeros(len(trace.sentences))))
    adapted = (version for version, groups in enumerate(config.adapted_groups) if group in groups)
    return next(adapted, len(config.adapted_groups))


def by_version(config: Any, traces: Sequence[Trace], run: Callable[[int, list[int]], Sequence[Result]]) -> list[Result]:
    """Call `run` with each version and the indices of its traces, and return the results in the traces' order."""
    indices: dict[int, list[int]] = defaultdict(list)
    for index, trace in enumerate(traces):
        indices[version_for(config, trace)].append(index)
    found: dict[int, Result] = {}
    for version, some in indices.items():
        found.update(zip(some, run(version, some), strict=True))
    return [found[index] for index in range(len(traces))]
