"""Gather the labels with which an audit measures the risk on its own corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.corrections import key_of
from hcc_datasets.labelling.editor import Editor, prompt_tokens
from hcc_datasets.labelling.labels import EDITOR_FOLDER, LabelledTrace, read_labels
from hcc_datasets.layouts.examples import Example, counted
from hcc_datasets.report.survey import Case
from hcc_datasets.traces.trace import Trace


@dataclass(frozen=True)
class OwnLabels:
    files: Sequence[Path]
    editor: Editor | None
    wanted_risk: float

    def gather(
        self, cases: Sequence[Case], output: Path, say: Callable[[str], None]
    ) -> tuple[list[LabelledTrace], list[str]]:
        """Return one label for each randomly chosen trace, and notes on those that are left out or in doubt."""
        traces = {
            key_of(case.found.trace): case.found.trace
            for case in cases
            if case.cut.is_judged and isinstance(case.found.trace, Trace)
        }
        given, skipped = read_labels(self.files)
        notes = [f"{skipped.total():,} labels are not used ({counted(skipped)})."] * bool(skipped)
        if unsure := sum(not row.is_random for row in given):
            notes.append(f"{unsure:,} labels are of traces that were chosen for being unsure, so they measure no risk.")
        labels = {key_of(row.trace): row for row in given if row.is_random}
        missing = [trace for key, trace in traces.items() if key not in labels]
        if self.editor and missing:
            say(f"The editor gets {len(missing):,} traces: about {sum(map(prompt_tokens, missing)):,} tokens.")
            summary = self.editor.label(map(Example.of, missing), output / EDITOR_FOLDER, total=len(missing))
            notes += summary["warnings"]
            if lacking := len(missing) - summary["rows"]["labelled"]:
                notes.append(f"The editor gave no label for {lacking:,} traces. The measured risk leaves those out.")
            if summary["rows"]["labelled"]:
                labels |= {key_of(row.trace): row for row in read_labels([output / EDITOR_FOLDER])[0]}
        if not labels:
            raise HCCError(f"No label is of a randomly chosen trace, so no risk can be measured. {' '.join(notes)}")
        if outside := len(labels.keys() - traces.keys()):
            notes.append(
                f"{outside:,} of the labelled traces are not among those judged in this sample. The measured risk "
                "holds only if they were drawn at random from this corpus."
            )
        return list(labels.values()), notes
