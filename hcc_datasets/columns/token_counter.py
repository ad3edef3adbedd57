"""Count each sentence's tokens with the shipped cutter's tokenizer, several times faster than by tokenising it.

No token of this tokenizer runs from a word into the white space after it. So a text has as many tokens as its words
have, each taken with the white space before it, and a word that was seen before need not be tokenised again.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HTTPError
from tokenizers import Tokenizer, pre_tokenizers

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A word with the white space before it: "\n\nSo"
_WORD = re.compile(r"\s*\S+(?:[^\S \n]+\S+)*")
# Remembered words are forgotten past this many characters, so that memory does not grow with the corpus.
_MOST_REMEMBERED = 2**20


class TokenCounter:
    def __init__(self, revision: str | None) -> None:
        self._tokenizer = _load(revision)
        self._counts: dict[str, int] = {}
        self._remembered = 0

    def count(self, pieces: Sequence[str]) -> np.ndarray:
        if self._remembered > _MOST_REMEMBERED:
            self._counts, self._remembered = {}, 0
        counts, words = self._counts, list(map(_WORD.findall, pieces))
        if new := list(set(chain.from_iterable(words)).difference(counts)):
            encoded = self._tokenizer.encode_batch_fast(new, add_special_tokens=False)
            counts.update(zip(new, map(len, encoded), strict=True))
            self._remembered += sum(map(len, new))
        return np.array([sum(map(counts.__getitem__, each)) for each in words], dtype=np.int64)


@cache
def _load(revision: str | None) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json", revision=revision))
    except (OSError, HTTPError) as error:
        raise OSError(
            f"The tokenizer of {TOKENIZER} could not be loaded ({type(error).__name__}). Check the connection. For a "
            f"machine without a network, run `hf download {TOKENIZER} --revision {revision}` elsewhere and copy the "
            "Hugging Face cache over."
        ) from None
    # As `AutoTokenizer` sets it up. The file also splits digits apart, which transformers leaves out.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.encode_special_tokens = True
    return tokenizer
