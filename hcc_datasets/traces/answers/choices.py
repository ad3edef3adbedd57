"""Read the options of a multiple-choice question, and recognise where one is chosen."""

import re

from hcc_datasets.traces.answers.marked import LONGEST_ANSWER

# An answer that is an option letter: "(B)" or "B. Paris"
_LETTER = re.compile(r"(?:\\(?:text|math(?!bb|cal))[a-z]*\{)?(?i:option |choice )?[ (*]*([A-J])(?:[)}* ]*$|[).:] )")
# The next five are pieces of `choice_pattern`. Quotes, brackets or markup before a letter: " **("
_WRAP = r"""[\s"'“”‘’`*(\[$]{0,5}"""
# The same, with a word that introduces the letter: " option ("
_OPTION = rf"{_WRAP}(?i:(?:answer\ )?(?:option|choice|answer|letter)\b{_WRAP})?"
# Words that may come between the verb and the letter: " clearly"
_SURELY = r"(?:\ (?:indeed|clearly|likely|probably|definitely|already|given|marked)){0,3}"
# Words that choose an option: "go with"
_PICKS = r"""matches|corresponds\ to|which\ is|that['’]s|choose|pick|select|go\ with|must\ be|it['’]s|it\ is
    |suggests?|suggested|says?|expects?|indicat\w+|points\ to|checks\ for|returns?"""
# Lets `A` or `I` count as an option before " is correct", but not where it is an English word, as in `A planet`.
_NOT_A_WORD = r"(?!\ (?!is\b|as\b|in\b|and\b|but\b|which\b|according\b)[a-z])"


def option_letter(answer: str) -> str:
    """Return the letter that an answer such as `(B)` or `B. Paris` names, or an empty string."""
    match = _LETTER.match(answer)
    return match[1] if match else ""


def option_text(question: str, letter: str) -> str:
    pattern = rf"(?<![^\s(]){letter}[.):] {{1,4}}((?:(?!\s\(?[A-K][.):] )[^\n]){{1,{LONGEST_ANSWER}}})"
    return ["", *re.findall(pattern, question)][-1]


def has_options(question: str) -> bool:
    return all(option_text(question, letter) for letter in "ABC")


def choice_pattern(letter: str) -> re.Pattern[str]:
    """Return a pattern that matches where the option is chosen ("the answer is B"), not just listed or considered."""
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
