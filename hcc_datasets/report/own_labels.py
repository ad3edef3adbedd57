"""Measure an audit's risk on labels of its own corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.corpus.own_risk import measure_risk, scope_of
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.corrections import key_of, trained_on
from hcc_datasets.labelling.editor import Editor, prompt_tokens
from hcc_datasets.labelling.labels import EDITOR_FOLDER, LabelledTrace, read_labels
from hcc_datasets.layouts.examples import Example, counted
from hcc_datasets.report.survey import Survey
from hcc_datasets.sources.source import Source
from hcc_datasets.traces.trace import Trace


@dataclass(frozen=True)
class OwnLabels:
    files: Sequence[Path]
    editor: Editor | None
    wanted_risk: float
    source: Source
    limit: int | None

    def measure(self, survey: Survey, cutter: HCCCutter, output: Path, say: Callable[[str], None]) -> Survey:
        """Return the survey with the measured risk, and with notes on the labels that are left out."""
        is_seen = trained_on(cutter.config.calibration)
        judged = (case.found.trace for case in survey.cases if case.cut.is_judged)
        traces = {key_of(trace): trace for trace in judged if isinstance(trace, Trace) and not is_seen(trace)}
        labels, notes = self._from_files(is_seen)
        missing = [trace for key, trace in traces.items() if key not in labels]
        if self.editor and missing:
            say(f"The editor gets {len(missing):,} traces: about {sum(map(prompt_tokens, missing)):,} tokens.")
            summary = self.editor.label(map(Example.of, missing), output / EDITOR_FOLDER, total=len(missing))
            notes += summary["warnings"]
            if summary["rows"]["labelled"]:
                labels |= {key_of(row.trace): row for row in read_labels([output / EDITOR_FOLDER])[0]}
        if not labels:
            raise HCCError(f"No label can measure a risk. {' '.join(notes)} Review the random queue of a new sample.")
        lacking, outside = len(traces.keys() - labels.keys()), len(labels.keys() - traces.keys())
        # A reviewer may stop anywhere in the random queue, but one who skips the hard traces biases the rate.
        reached = dropwhile(lambda key: key not in labels, reversed(traces))
        skipped = sum(key not in labels for key in reached)
        caveats = {
            "only each row's main trace was sampled, and rows hold other traces too": survey.has_other_traces,
            f"{skipped:,} traces of the random queue were skipped": not self.editor and skipped,
            "the sample is runs of neighbouring rows, which makes the interval too narrow": survey.is_clustered,
            f"the editor gave no label for {lacking:,} sampled traces": self.editor and lacking,
            f"{outside:,} labels are of traces that the audit did not draw itself": outside,
        }
        found = measure_risk(list(labels.values()), cutter, self.wanted_risk)
        found["caveats"] = [caveat for caveat, holds in caveats.items() if holds]
        found["scope"] = scope_of(self.source, self.limit, cutter)
        return replace(survey, own_risk=found, notes=survey.notes + notes)

    def _from_files(self, is_seen: Callable[[Trace], bool]) -> tuple[dict[str, LabelledTrace], list[str]]:
        given, skipped = read_labels(self.files)
        notes = [f"{skipped.total():,} labels are not used ({counted(skipped)})."] * bool(skipped)
        if unsure := sum(not row.is_random for row in given):
            notes.append(f"{unsure:,} labels are of traces that were chosen for being unsure, so they measure no risk.")
        if rough := sum(row.is_random and not row.calibrates for row in given):
            notes.append(f"{rough:,} labels are marked `calibrates: false`, so they measure no risk.")
        if seen := sum(is_seen(row.trace) for row in given):
            notes.append(f"{seen:,} labels are of traces that this cutter was adapted to, so they measure no risk.")
        return {key_of(row.trace): row for row in given if row.calibrates and not is_seen(row.trace)}, notes
