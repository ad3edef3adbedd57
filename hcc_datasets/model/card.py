"""Write a cutter's model card, and merge our cards into a README without losing what its owner wrote."""

import re
from typing import Any
from urllib.parse import quote

from huggingface_hub import ModelCard, ModelCardData

from .decision import default_risk, premature_rows

_USAGE = """
```python
from transformers import AutoModel

model = AutoModel.from_pretrained("{name}", trust_remote_code=True)
result = model.cut(question, response)  # needs the hcc-datasets package

from hcc_datasets import HCCCutter

ds = ds.map(HCCCutter("{name}"), batched=True)
```
"""
# The example above, as this or an earlier release wrote it for some repository.
_EARLIER_USAGE = re.compile(r"\n(?:## Use\n\n)?```python\nfrom (?:hcc_datasets|transformers) import [^`]*```\n")


def code(value: object) -> str:
    """Return `value` as inline Markdown code on one line, even if it contains backticks."""
    text = " ".join(str(value).split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def with_section(text: str, name: str, section: str) -> str:
    """Return `text` with the marked section `name` replaced, or appended if there is no such section."""
    start, end = (f"<!-- {slash}hcc-datasets:{quote(name)} -->" for slash in ("", "/"))
    marked = f"{start}\n{section.strip()}\n{end}"
    pattern = re.compile(rf"^{re.escape(start)}\r?$.*?^{re.escape(end)}(?=\r?$)", re.M | re.S)
    merged, count = pattern.subn(lambda _: marked, text, count=1)
    return merged if count else f"{text.rstrip()}\n\n{marked}\n"


def describe(config: Any, *, backbone_is_public: bool) -> str:
    """Return a model card built from the config, for a cutter that has no card of its own."""
    data = ModelCardData(library_name="transformers", tags=["hcc-datasets", "chain-of-thought"])
    backbone = code(config.backbone) if backbone_is_public else "a local model"
    if backbone_is_public:
        data.base_model = config.backbone
    layers = f"the first {config.backbone_layers} layers of " if config.backbone_layers else ""
    reads = f"{layers}{backbone}, frozen" if config.reads_states else "features of the text alone, and runs no backbone"
    lines = [
        f"---\n{data.to_yaml()}\n---\n",
        "# An HCC cutter\n",
        "This small network predicts the last sentence that a reasoning trace needs (He et al., arXiv 2605.29288), "
        f"and hcc-datasets deletes what follows. It reads {reads}.\n",
    ]
    calibration = config.calibration or {}
    if trained := calibration.get("trained_on"):
        how = "fine-tuned from another cutter" if trained["from_a_cutter"] else "trained"
        lines.append(
            f"It was {how} on {trained['rows']:,} traces.\n"
            if trained["rows"]
            else "Its weights are another cutter's.\n"
        )
    if adapted := calibration.get("adapted"):
        return "\n".join([*lines, *_adapted(adapted, calibration.get("editors"))]) + "\n"
    if editors := calibration.get("editors"):
        lines.append(f"The labels are model-labelled, by {', '.join(map(code, editors))}.\n")
    if scores := calibration.get("scores"):
        lines += [
            f"It was calibrated on {calibration['rows']:,} traces of {calibration['problems']:,} problems, with a "
            f"median of {calibration['median_characters']:,} characters and at most "
            f"{calibration['longest_characters']:,}. Its risk holds for traces like those. "
            f"The table scores {calibration.get('scored_rows', calibration['rows']):,} that did not train it. "
            "Each problem is cut at a threshold that was chosen from the other problems.\n",
            *_table(scores),
        ]
    if groups := calibration.get("groups"):
        risk = default_risk(calibration["curve"])
        lines += [f"\nEach group of traces has a threshold of its own. At a risk of {risk}:\n"]
        lines += ["| group | labelled traces | cut too early |", "|---|---|---|"]
        for name, curve in groups.items():
            count = premature_rows(risk, calibration, name)
            lines.append(f"| {code(name)} | {len(curve):,} | {'passed through' if count is None else count} |")
    if test := calibration.get("test"):
        lines += [
            f"\nOn {test['rows']:,} test traces, which neither trained nor calibrated it:\n",
            *_table(test["scores"]),
        ]
    return "\n".join(lines) + "\n"


def _adapted(found: dict[str, Any], editors: list[str] | None) -> list[str]:
    groups = ", ".join(map(code, found.get("groups", ()))) or "none"
    return [
        f"The groups of traces that it was last adapted to are: {groups}.\n",
        *([f"Labels by {', '.join(map(code, editors))} are model-labelled.\n"] if editors else []),
        "Its thresholds come mostly from the cutter that it was adapted from, so its risk is not measured. "
        "`hcc audit --labels` measures it on a corpus. Each labelled trace below was cut by a version that was "
        "adapted without its problem.\n",
        *_table(found["scores"]),
    ]


def _table(scores: dict[str, dict[str, float]]) -> list[str]:
    names = list(next(iter(scores.values())))
    rows = (f"| {rule} | {' | '.join(f'{row[name]:.3f}' for name in names)} |" for rule, row in scores.items())
    return [f"| decision | {' | '.join(names)} |", "|---" * (len(names) + 1) + "|", *rows]


def for_repository(own: str, existing: str | None, repo_id: str) -> str:
    """Return the card to upload, keeping the repository's existing metadata and any text outside our section."""
    ours, theirs = ModelCard(own), ModelCard(existing or "---\n{}\n---\n")
    body = re.sub(r"(?m)^<!-- /?hcc-datasets:.* -->\n?", "", ours.text)
    body = _EARLIER_USAGE.sub("", body)
    fields = {**ours.data.to_dict(), **theirs.data.to_dict()}
    theirs.data = ModelCardData(**{**fields, "base_model": ours.data.get("base_model")})
    title, _, rest = body.strip().partition("\n")
    theirs.text = with_section(theirs.text, "cutter", f"{title}\n{_USAGE.format(name=repo_id)}{rest}")
    return str(theirs)
