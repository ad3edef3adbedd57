"""The kinds of labelled trace that quality is reported for. Unlike risk groups, these come from the labels."""

from hcc_datasets.labelling.labels import LabelledTrace

LONG = 12_000
_BY_GROUP = {"science": "science and puzzles", "puzzle": "science and puzzles", "code": "programs", "long": "long"}


def kind_of(row: LabelledTrace) -> str:
    if row.is_open_ended:
        return "open-ended"
    if row.fields.get("language") == "zh":
        return "Chinese"
    group = row.fields.get("group") or ("long" if row.trace.length >= LONG else "short")
    return _BY_GROUP.get(group, "short")
