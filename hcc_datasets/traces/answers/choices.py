"""The options of a multiple-choice question."""

import re

from hcc_datasets.traces.answers.marked import LONGEST_ANSWER

_LETTER = re.compile(r"(?:\\(?:text|math(?!bb|cal))[a-z]*\{)?(?i:option |choice )?[ (*]*([A-J])(?:[)}* ]*$|[).:] )")
_WRAP = r"""[\s"'“”‘’`*(\[$]{0,5}"""
_OPTION = rf"{_WRAP}(?i:(?:answer\ )?(?:option|choice|answer|letter)\b{_WRAP})?"
_SURELY = r"(?:\ (?:indeed|clearly|likely|probably|definitely|already|given|marked)){0,3}"
_PICKS = r"""matches|corresponds\ to|which\ is|that['’]s|choose|pick|select|go\ with|must\ be|it['’]s|it\ is
    |suggests?|suggested|says?|expects?|indicat\w+|points\ to|checks\ for|returns?"""
# A bare `A` or `I` before a word is English.
_NOT_A_WORD = r"(?!\ (?!is\b|as\b|in\b|and\b|but\b|which\b|according\b)[a-z])"


def option_letter(answer: str) -> str:
    """The letter that an answer such as `(B)` or `B. Paris` names, if it names one."""
    match = _LETTER.match(answer)
    return match[1] if match else ""


def option_text(question: str, letter: str) -> str:
    pattern = rf"(?<![^\s(]){letter}[.):] {{1,4}}((?:(?!\s\(?[A-K][.):] )[^\n]){{1,{LONGEST_ANSWER}}})"
    return ["", *re.findall(pattern, question)][-1]


def has_options(question: str) -> bool:
    return all(option_text(question, letter) for letter in "ABC")


def choice_pattern(letter: str) -> re.Pattern[str]:
    """Matches where the option is chosen, as in `the answer is B`, and not where it is only listed or weighed."""
    alone = rf"(?<![\w°]){letter}(?![\w+]|['’][a-z]){_NOT_A_WORD if letter in 'AI' else ''}"
    return re.compile(
        rf"""(?i:\banswers?\b(?!\ (?:choices|options))[^.\n]{{0,40}}?(?:\b(?:is|be|as|was|to|with)\b|[:=>]){_SURELY})
                {_OPTION}{alone}
        | (?i:\banswer|\bboxed\{{(?:\\text[a-z]*\{{)?|==){_WRAP}{alone}
        | (?i:\b(?:{_PICKS})){_OPTION}{alone}
        | {alone}[^.\n]{{0,3}}\ (?:is|seems|as|must\ be|should\ be)\ (?:\w+\ ){{0,2}}?(?<!not\ )
                (?:correct|right|answer|best)
        """,
        re.X,
    )
