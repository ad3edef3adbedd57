"""Read the problems to ask a model, from any source that `hcc clean` reads."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import read_question
from hcc_datasets.layouts.column_names import CHATS, question_columns
from hcc_datasets.layouts.gold import find_gold, find_program
from hcc_datasets.rows import Row, as_text, cell, is_list
from hcc_datasets.traces.answers.choices import option_letter
from hcc_datasets.traces.answers.marked import bare_answer


@dataclass(frozen=True)
class Problem:
    id: str
    """A digest of the question, so that runs over the same problems can be paired even if their rows are reordered."""
    question: str
    gold: str
    row: Row


def digest_of_problems(problems: Iterable[Problem]) -> str:
    return digest_of(text for problem in problems for text in (problem.question, problem.gold))


def question_of(row: Row, column: str | None = None) -> str:
    return "\n".join(filter(None, (as_text(read_question(cell(row, name))) for name in _question_columns(row, column))))


def _question_columns(row: Row, column: str | None) -> tuple[str, ...]:
    others = (name for name in row if name.strip().lower() in (*CHATS, "text"))
    if not (columns := (column,) if column else question_columns(list(row)) or tuple(others)[:1]):
        raise HCCError(f"Found no question among the columns {', '.join(row)}. Name it with --question-column.")
    return columns


def describe_problems(
    rows: Sequence[Row], *, question_column: str | None = None, gold_column: str | None = None, code: bool = False
) -> str:
    """Say in a sentence which columns `read_problems` reads."""
    find = find_program if code else find_gold
    gold = next(filter(None, (find(row, None, gold_column).column for row in rows)), None)
    questions = " + ".join(_question_columns(rows[0], question_column))
    return f"Found {len(rows):,} rows, with questions in {questions}" + (f"; gold answers in {gold}." if gold else ".")


def read_problems(
    rows: Sequence[Row], *, question_column: str | None = None, gold_column: str | None = None, code: bool = False
) -> list[Problem]:
    """Return a problem for each row that has a question. With `code`, the gold answer is the reference solution."""
    problems, seen = [], Counter[str]()
    for row in rows:
        if not (question := question_of(row, question_column)):
            continue
        if code:
            # MBPP names the function only in its tests, so the model has to see one.
            tests = row["test_list"][:1] if is_list(row.get("test_list")) else []
            question = "\n\nIt must pass: ".join([question, *map(str, tests)])
            gold = find_program(row, None, gold_column).text
        else:
            question, gold = with_options(question, bare_answer(find_gold(row, None, gold_column).text), row)
        key = digest_of([question])
        problems.append(Problem(f"{key}-{seen[key]}" if seen[key] else key, question, gold, row))
        seen[key] += 1
    if not problems:
        raise HCCError("No row has a question as text. Name the column with --question-column.")
    return problems


def usable_problems(
    rows: Sequence[Row], say: Callable[[str], None], *, needs_gold: bool = True, **options: Any
) -> list[Problem]:
    """Return the problems that have a question and a gold answer, and `say` what was read and what was left out."""
    usable = [problem for problem in read_problems(rows, **options) if problem.gold or not needs_gold]
    if not usable:
        raise HCCError(f"Found no gold answers among the columns {', '.join(rows[0])}. Name them with --gold-column.")
    say(describe_problems(rows, **options))
    if lacking := len(rows) - len(usable):
        say(f"Warning: {lacking:,} of {len(rows):,} rows lack a question or a gold answer, and are left out.")
    return usable


def with_options(question: str, gold: str, row: Row) -> tuple[str, str]:
    """Return a multiple-choice question with its options lettered below it, and its gold answer as a letter.

    Other questions are returned unchanged. MMLU has a `choices` list and gives the answer as an index. GPQA has the
    right answer in one column and the wrong ones in others, so these are shuffled, the same way on every run.
    """
    row = {name.strip().lower(): value for name, value in row.items()}
    options = row.get("choices") if is_list(row.get("choices")) else row.get("options")
    if options is None and option_letter(gold):
        options = [row[letter] for letter in takewhile(row.__contains__, ascii_lowercase)]
    if right := as_text(row.get("correct answer")):
        wrong = [as_text(value) for name, value in row.items() if name.startswith("incorrect answer")]
        options = sorted([right, *wrong], key=lambda option: digest_of([question, option]))
        gold = str(options.index(right))
    if not isinstance(options, list) or not 1 < len(options) <= len("ABCDEFGHIJ"):
        return question, gold
    texts = list(map(as_text, options))
    # A gold answer such as "1" can be an index or an option's text. A stored string that equals an option is text.
    is_stored_as_text = not right and isinstance(row.get("answer"), str) and gold in texts
    is_index = gold.isdecimal() and int(gold) < len(texts) and not is_stored_as_text
    is_option_text = gold in texts and gold not in list(ascii_uppercase)
    index = int(gold) if is_index else texts.index(gold) if is_option_text else None
    listed = "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, texts, strict=False))
    return f"{question}\n\n{listed}", gold if index is None else ascii_uppercase[index]
