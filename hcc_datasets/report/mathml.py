"""A trace's text as HTML, with its formulas as MathML, which browsers draw without a script or a font download."""

import html
import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

from hcc_datasets.traces.formulas import protected_spans

_FORMULA = re.compile(r"\$\$?(.+?)\$\$?|\\[(\[](.+)\\[)\]]|(\\(?:begin|boxed|[dt]?frac|sqrt)\{.+)", re.S)
# LaTeX would hide the rest of the line as a comment.
_PERCENT = re.compile(r"(?<!\\)%")
_LONGEST_FORMULA = 2000
# The converter passes on links, styles and raw markup, so only these are copied from its tree.
_TAGS = re.compile(r"m(?:ath|i|n|o|row|frac|sqrt|root|sub|sup|subsup|under|over|underover|table|tr|td|text|enclose)")
_ATTRIBUTES = ("mathvariant", "linethickness", "stretchy", "columnalign", "notation")


def with_formulas(text: str) -> Markup:
    pieces, position = [], 0
    for span in protected_spans(text):
        pieces += [escape(text[position : span.start]), _formula(span.of(text))]
        position = span.end
    return Markup().join([*pieces, text[position:]])


@lru_cache(maxsize=4096)
def _formula(source: str) -> Markup:
    """What cannot be converted is shown as it was written."""
    match = len(source) <= _LONGEST_FORMULA and _FORMULA.fullmatch(source)
    # A macro that calls itself would expand without end.
    if not match or re.search(r"\\(?:def|\w*command|\w*environment|DeclareMathOperator)\b", source):
        return escape(source)
    try:
        tree = convert_to_element(_PERCENT.sub(r"\\%", next(filter(None, match.groups()))))
        return Markup('<span title="{}">{}</span>').format(source, _copy(tree))
    except Exception:
        return escape(source)


def _copy(node: Element) -> Markup:
    if node.tag == "mspace":
        return Markup('<mspace width="0.5em"></mspace>')
    tag = node.tag if _TAGS.fullmatch(node.tag) else "mrow"
    attributes = Markup().join(Markup(' {}="{}"').format(key, node.get(key)) for key in _ATTRIBUTES if node.get(key))
    inside = Markup().join([html.unescape(node.text or ""), *map(_copy, node)])
    return Markup("<{0}{1}>{2}</{0}>").format(tag, attributes, inside)
