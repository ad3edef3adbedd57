"""Show one trace with its cut, in the report or in a notebook."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.triage import main_of
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import is_turn
from hcc_datasets.report.mathml import with_formulas
from hcc_datasets.report.survey import Case
from hcc_datasets.rows import Row, as_text, is_list
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.trace import Trace


class Line(NamedTuple):
    """One sentence. `probability` is that it is the last to keep, and `concluded` is the running total of that."""

    text: str
    probability: float
    concluded: float
    is_removed: bool
    is_given: bool


def lines_of(case: Case) -> Iterator[Line]:
    if isinstance(trace := case.found.trace, Trace):
        probabilities = case.cut.cut_probs
        for span, here, so_far in zip(
            trace.sentences, probabilities, decisions.concluded_by(probabilities), strict=True
        ):
            is_removed = any(gone.start <= span.start < gone.end for gone in case.cut.deleted)
            yield Line(
                span.of(trace.response), float(here), float(so_far), is_removed, span == case.found.excision.given
            )


TEMPLATES = Environment(
    loader=PackageLoader("hcc_datasets.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.filters |= {
    "formulas": with_formulas,
    "text": as_text,
    "lines": lines_of,
    "number": "{:,}".format,
    "png": lambda image: f"data:image/png;base64,{b64encode(image).decode()}",
}


class View(NamedTuple):
    html: str

    def _repr_html_(self) -> str:
        return self.html


def view(row: Row, cutter: Any = None, **options: Any) -> View:
    """Show a row's main trace and its cut in a notebook. The other arguments are those of `Cleaner`.

    If the row has `hcc_cut_probs`, those probabilities are used and the model is not run.
    """
    if not hasattr(row, "values") or all(is_list(each) and not any(map(is_turn, each)) for each in row.values()):
        raise HCCError("view takes one row, such as ds[0].")
    cleaner = Cleaner(cutter, **options)
    layout = cleaner.layout_of([row])
    found = main_of(cleaner.triage.find(layout, row), layout.main(row, cleaner.cutter.columns.trace_index))
    prediction = None
    if isinstance(trace := found.trace, Trace):
        stored: Any = row.get("hcc_cut_probs")
        is_stored = stored is not None and len(stored) == len(trace.sentences)
        prediction = cleaner.cutter.recall(trace, stored) if is_stored else next(cleaner.cutter.predict([trace]))
    case = Case.of("", row, found, cleaner, prediction)
    return View(TEMPLATES.get_template("view.html").render(case=case))
