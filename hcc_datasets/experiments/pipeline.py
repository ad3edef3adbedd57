"""`hcc experiment`: turn a recipe into the `hcc` commands that carry it out.

Each command resumes after an interruption, so the whole experiment does too. An "arm" is one training variant.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from hcc_datasets.corpus.manifest import as_flags
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.evaluation.benchmarks import BENCHMARKS
from hcc_datasets.experiments.recipe import ExperimentRecipe
from hcc_datasets.experiments.students.checkpoints import checkpoints
from hcc_datasets.outputs import claim
from hcc_datasets.sources.finding import find_source
from hcc_datasets.storage import write_text

BASE = "base"
# A name that is safe to use for a folder, such as "blind-early" or "mbpp+".
_NAME = re.compile(r"\w[\w.+-]*")


def commands(recipe: ExperimentRecipe, output: Path) -> Iterator[list[str]]:
    """Yield the arguments of each command in order.

    Run each command before asking for the next, because GRPO's checkpoints are only known once it has run.
    """
    _check(recipe)
    claim(output, "experiment", {"student": Path(recipe["student"]).name})
    settings = output / "recipe.yaml"
    write_text(settings, yaml.safe_dump(recipe, sort_keys=False))
    student, treated = recipe["student"], [arm for arm in recipe.get("arms", ()) if arm != BASE]
    if treated:
        fitting = {"student": student, "max_length": recipe["sft"].get("max_length")}
        options = _flags({"arm": treated, **fitting, **recipe["arms_options"]})
        yield ["arms", *_source(recipe["corpus"]), "--output", str(output / "arms"), *options]
    corpora = {**{arm: str(output / "arms" / f"{arm}.jsonl") for arm in treated}, **recipe["corpora"]}
    results = []

    def evaluate(arm: str, seed: int, model: str | Path) -> Iterator[list[str]]:
        for name, benchmark in recipe["benchmarks"].items():
            folder = output / "evaluations" / arm / f"seed-{seed}" / name
            results.append(f"{arm}={folder}")
            own = benchmark if isinstance(benchmark, Mapping) else {"source": benchmark}
            options = {"name": name, "model": str(model), "seed": seed, **recipe["eval"], **own}
            yield ["eval", *_source(options), "--output", str(folder)]

    for seed in recipe.get("seeds", [0]):
        shared = ["--recipe", str(settings), "--seed", str(seed)]
        if BASE in recipe.get("arms", ()):
            yield from evaluate(BASE, seed, student)
        for arm, corpus in corpora.items():
            tuned, reinforced = (output / stage / arm / f"seed-{seed}" for stage in ("sft", "grpo"))
            yield ["sft", *_source(corpus), "--output", str(tuned), *shared]
            yield from evaluate(arm, seed, tuned)
            if recipe["grpo_problems"]:
                yield [
                    "grpo",
                    *_source(recipe["grpo_problems"]),
                    "--model",
                    str(tuned),
                    "--output",
                    str(reinforced),
                    *shared,
                ]
                for checkpoint in checkpoints(reinforced):
                    yield from evaluate(f"{arm}@{checkpoint.name.rpartition('-')[2]}", seed, checkpoint)
    yield ["compare", *results, "--output", str(output), *_flags({"baseline": recipe.get("baseline")})]


def check_options(recipe: ExperimentRecipe, known: Mapping[str, set[str]]) -> None:
    """Refuse a misspelt option now, rather than after hours of training. `known` maps each command to its flags."""
    sections = {
        "eval": [recipe["eval"], *recipe["benchmarks"].values()],
        "arms": [recipe["arms_options"], recipe.get("corpus")],
        "sft": list(recipe["corpora"].values()),
        "grpo": [recipe["grpo_problems"]],
    }
    for command, mappings in sections.items():
        for name, value in (item for each in mappings if isinstance(each, Mapping) for item in each.items()):
            if name != "source" and not set(_flags({name: value})[:1]) <= known[command]:
                raise HCCError(f"The recipe's {name}: {value} is no option of `hcc {command}`. See its --help.")


def _check(recipe: ExperimentRecipe) -> None:
    needs_corpus = bool(set(recipe.get("arms", ())) - {BASE})
    for key in ("student", "benchmarks", *["corpus"] * needs_corpus):
        if not recipe.get(key):
            raise HCCError(f"The recipe has no {key}. Add it to the file, or give --set {key}=...")
    arms = [*recipe.get("arms", ()), *recipe["corpora"]]
    if not arms or len(set(arms)) < len(arms) or recipe.get("baseline", arms[0]) not in arms:
        raise HCCError(
            "The recipe must list at least one variant under `arms` or `corpora`, each with a different name, and "
            "its `baseline` must be one of them."
        )
    for name in (*arms, *recipe["benchmarks"]):
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise HCCError(f"{name!r} cannot be a folder's name. Use only letters, digits, dots and hyphens.")
    for source in (
        *recipe["corpora"].values(),
        *recipe["benchmarks"].values(),
        *filter(None, [recipe["grpo_problems"]]),
    ):
        if (name := _source(source)[0]) not in BENCHMARKS:
            find_source([name], config=source.get("config") if isinstance(source, Mapping) else None)


def _source(source: str | Mapping[str, Any]) -> list[str]:
    """Return the command-line arguments for a source: a name, or a mapping of `source` and other options."""
    if not isinstance(source, Mapping):
        return [str(source)]
    if "source" not in source:
        raise HCCError(f"The recipe's entry {dict(source)} has no `source` key. Add one that names the data.")
    return [str(source["source"]), *_flags({name: value for name, value in source.items() if name != "source"})]


def _flags(options: Mapping[str, Any]) -> list[str]:
    """Return the options as flags. Unlike `as_flags`, keep a value of 0 and turn False into `--no-NAME`."""
    spelled = {
        f"no_{k}" if v is False else k: True if isinstance(v, bool) else str(v) if v == 0 else v
        for k, v in options.items()
    }
    return as_flags(spelled)
