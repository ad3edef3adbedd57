"""Count tokens with the student model's tokenizer, and find the token-count columns that a cut makes out of date."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from hcc_datasets.layouts.chats import turn_texts
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Row, is_list, is_text

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# The name of a column that counts tokens, such as "num_tokens" or "token_count".
_COUNT = re.compile(r"(?:^|_)(?:n|num)?(?:tokens|token_?(?:count|len|length|num)s?)(?:_|$)", re.I)
# A word that shows that a cut does not change the count, such as "prompt" in "prompt_tokens".
_UNAFFECTED = re.compile(r"prompt|input|question|problem|instruction|system|answer|max|min|budget|limit|hcc_", re.I)
# A word that shows that the count covers only the reasoning, such as "think" in "thinking_tokens".
_OF_REASONING = re.compile(r"reason|think|thought|cot", re.I)
# A word that shows that the count covers the whole response, such as "completion" in "completion_tokens".
_OF_RESPONSE = re.compile(r"generat|completion|response|output|assistant", re.I)


def load_student_tokenizer(name: str) -> PreTrainedTokenizerBase:
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise OSError(f"The tokenizer {name!r} could not be loaded ({cause}) Give a Hub model or its folder.") from None


def count(tokenizer: PreTrainedTokenizerBase, texts: Sequence[Any]) -> int:
    texts = [text for text in texts if is_text(text) and text]
    return sum(map(len, tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"])) if texts else 0


def count_columns(row: Row) -> list[str]:
    return [name for name in row if _COUNT.search(name) and not _UNAFFECTED.search(name)]


def recount(tokenizer: PreTrainedTokenizerBase, layout: Layout, row: Row) -> dict[str, int]:
    """Return new values for a row's token-count columns.

    Each column's name decides which text is counted. No chat template is applied, so its markup is not added.
    """
    main = layout.main(row)
    names = [name for name in count_columns(row) if _is_count(row[name])]
    return {name: count(tokenizer, _counted(name, main, row)) for name in names if main.text}


def warnings_about(rows: Sequence[Row], *, recounted: bool) -> list[str]:
    """Return a warning for each column in a sample of rows that will be out of date after a cut."""
    notes = []
    for name in count_columns(rows[0]):
        values = [row[name] for row in rows if row[name] is not None]
        if not all(map(_is_count, values)):
            notes.append(f"The column {name!r} may count tokens of the uncut text. It is left as it is.")
        elif not recounted:
            notes.append(f"The column {name!r} counts tokens of the uncut text. Give a tokenizer to recount it.")
    if any(is_list(row.get("input_ids")) for row in rows):
        notes.append("The column 'input_ids' still holds the uncut text, and trl would train on it. Remove it first.")
    return notes


def _is_count(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _counted(name: str, main: Exchange, row: Row) -> list[Any]:
    if _OF_REASONING.search(name):
        sentences = main.sentences()
        return [str(main.response)[sentences[0].start : sentences[-1].end]] if sentences else []
    if _OF_RESPONSE.search(name):
        return [main.text, main.reply]
    if main.within:
        return [main.response]
    turns = turn_texts(row[str(main.path[0])])
    if not turns:
        return [main.question, main.text, main.reply]
    return turns + [text for text in (main.question, main.text) if text not in turns]
