"""Read an experiment's YAML recipe: the settings of one of the two papers, or a user's own, which may extend them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from hcc_datasets.errors import HCCError

FORMAT_VERSION = 1
_BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
_SECTIONS = ("corpora", "arms_options", "benchmarks", "sft", "grpo", "grpo_problems", "eval")
_LISTS = ("arms", "seeds")
_KEYS = ("format_version", "extends", "student", "corpus", "baseline", *_LISTS, *_SECTIONS)

ExperimentRecipe = dict[str, Any]


def read_recipe(name: str, changes: Iterable[str] = ()) -> ExperimentRecipe:
    """Return the checked recipe. Each of `changes` overrides a setting, as in `sft.learning_rate=1e-5`."""
    recipe = _parse(_text(name), name)
    if not isinstance(recipe, dict):
        raise HCCError(f"The recipe {name} is not a mapping of settings. Start from one of: {', '.join(_BUILT_IN)}.")
    if recipe.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
        raise HCCError(f"The recipe {name} is in a format that this hcc-datasets does not know. Upgrade it.")
    if parent := recipe.pop("extends", None):
        if parent not in list(_BUILT_IN):
            raise HCCError(f"A recipe's `extends` must be one of {', '.join(_BUILT_IN)}, not {parent!r}.")
        recipe = _merged(read_recipe(parent), recipe)
    for change in changes:
        path, equals, text = change.partition("=")
        if not path or not equals:
            raise HCCError(f"--set takes KEY=VALUE, such as sft.learning_rate=1e-5, not {change!r}.")
        value = _parse(text, "--set")
        for key in reversed(path.split(".")):
            value = {key: value}
        recipe = _merged(recipe, value)
    for key, value in recipe.items():
        if key not in _KEYS:
            raise HCCError(f"A recipe has no setting {key!r}. Its settings are: {', '.join(_KEYS)}.")
        kind = dict if key in _SECTIONS else list if key in _LISTS else object
        if value is not None and not isinstance(value, kind):
            raise HCCError(f"The recipe's {key} must be a {'list' if kind is list else 'mapping'}, not {value!r}.")
    return {**{key: {} for key in _SECTIONS}, **{key: value for key, value in recipe.items() if value is not None}}


def _text(name: str) -> bytes:
    try:
        return _BUILT_IN.get(name, Path(name)).read_bytes()
    except OSError:
        raise HCCError(f"There is no recipe {name!r}. Give a YAML file, or one of: {', '.join(_BUILT_IN)}.") from None


def _parse(text: str | bytes, where: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise HCCError(f"{where} is not valid YAML ({' '.join(str(error).split())}). Fix its syntax.") from None


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> ExperimentRecipe:
    """Return `base` with `changes` merged in recursively. A null in `changes` removes the setting."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = _merged(result[key], value) if both else value
    return {key: value for key, value in result.items() if value is not None}
