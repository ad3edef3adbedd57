"""Decide whether a generated trace is correct, with our grader or, for programs, with the user's own tests."""

import runpy
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.problems import Problem
from hcc_datasets.grading.grader import Grader, Verdict
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.rows import cell
from hcc_datasets.sources.reading import read_rows
from hcc_datasets.traces.delimiters import reply_of

Check = Callable[[Problem, Entry], str]
UNGRADED = "ungraded"
_PASSED = {"true": True, "1": True, "pass": True, "false": False, "0": False, "fail": False}


def by_grader() -> Check:
    grader = Grader()
    return lambda problem, sample: grader.grade(sample["response"], gold=problem.gold).value


def by_function(name: str) -> Check:
    """Return a check that calls the user's function with the problem's row and the reply.

    `name` is `module:function` or `file.py:function`.
    """
    where, _, function = name.rpartition(":")
    try:
        passes = (runpy.run_path(where) if where.endswith(".py") else vars(import_module(where)))[function]
    except (OSError, ImportError, ValueError, KeyError, SyntaxError) as error:
        raise HCCError(
            f"--check {name} cannot be loaded ({error!r}). Give FILE.py:FUNCTION or MODULE:FUNCTION."
        ) from None

    def check(problem: Problem, sample: Entry) -> str:
        try:
            return _verdict(bool(passes(problem.row, reply_of(sample["response"]))))
        except Exception as error:
            raise HCCError(f"{name} raised {error!r} on the sample {sample['id']}. Fix it and run again.") from None

    return check


def by_column(path: Path, column: str) -> Check:
    """Return a check that looks each sample up in a file of `id`s with the user's test results in `column`."""
    passed = {}
    for row in read_rows([str(path)]):
        if (value := cell(row, column)) is not None:
            if (spelled := str(value).lower().removesuffix(".0")) not in _PASSED:
                raise HCCError(f"The column {column!r} of {path.name} holds {value!r}. Write true or false.")
            passed[cell(row, "id")] = _verdict(_PASSED[spelled])
    return lambda _, sample: passed.get(sample["id"], UNGRADED)


def _verdict(passed: bool) -> str:
    return (Verdict.CORRECT if passed else Verdict.WRONG).value
