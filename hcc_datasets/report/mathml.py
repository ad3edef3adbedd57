"""Render a trace as HTML. Formulas become MathML, which browsers draw without a script or a font download."""

import html
import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

from hcc_datasets.traces.formulas import protected_spans

# A whole formula, such as "$x + 1$", "\(x\)" or "\boxed{42}". The group that matches holds its LaTeX.
_FORMULA = re.compile(r"\$\$?(.+?)\$\$?|\\[(\[](.+)\\[)\]]|(\\(?:begin|boxed|[dt]?frac|sqrt)\{.+)", re.S)
# An unescaped percent sign, as in "50%". LaTeX would hide the rest of the line as a comment.
_PERCENT = re.compile(r"(?<!\\)%")
# A command that defines a macro, such as "\newcommand".
_MACRO_DEFINITION = re.compile(r"\\(?:def|\w*command|\w*environment|DeclareMathOperator)\b")
_LONGEST_FORMULA = 2000
# A safe MathML tag, such as "mfrac". The converter lets links, styles and raw markup through, so only these tags and
# attributes are copied from its output.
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
    """Convert one formula to MathML, or return its escaped source if it cannot be converted."""
    match = len(source) <= _LONGEST_FORMULA and _FORMULA.fullmatch(source)
    # A macro that calls itself would expand without end.
    if not match or _MACRO_DEFINITION.search(source):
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
