"""Compute the text features of the default cutter from word codes, in any language and for a whole trace at once.

A saved cutter lists the features that it reads by name, so a feature's meaning must never change. Give an improved
feature a new name.
"""

import re

import numpy as np

from hcc_datasets.traces.answers.search import Matches, find_matches
from hcc_datasets.traces.trace import Trace
from hcc_datasets.traces.words import Kind, Words, codes_of, tally

FeatureColumns = dict[str, np.ndarray]

FIRST_WORDS, LAST_WORDS = 16, 6
_AROUND_THE_ANSWER = (-3, -2, -1, 1)
# `_word_slots` gives all numbers one shared code, and all mentions of the answer another.
_A_NUMBER, _THE_ANSWER = 1, 2
_SAYS = codes_of("= : is be are get gives answer to of 是 为 于 得")
_ANSWER_WORDS = codes_of("answer 答")
# Words that show how sure a trace is of its result. How often they occur later on separates a routine check from a
# struggle with the problem.
_MOODS = {
    name: codes_of(words)
    for name, words in {
        "doubt": "wait hmm however actually",
        "guess": "maybe perhaps might guess probably likely assume assuming unless possibly suspect",
        "conflict": "mistake wrong error incorrect contradiction contradicts conflicting discrepancy inconsistent",
        "stuck": "stuck confused confusing confusion unsure unclear complicated spent time recall known similar",
        "reading": "intended typo misread misinterpreted ambiguous interpretation expected expects format means",
        "repair": "ah oh aha realize forgot missed earlier initial initially instead previous previously corrected",
        "check": "verify check confirm double sure verification",
        "other_way": "alternatively another alternative",
        "agreement": "same matches consistent correct yes yep confident confirms checks indeed solid",
        "proof": "prove proof show must suppose induction bound cases general",
    }.items()
}
_END_OF_SENTENCE = 4
_END_OF_TEXT = 200
_NEIGHBOURS = 9
_FORMS = ("box", "statement", "heading", "bold")
# A request with no single answer, in the lower-cased question: "write a poem" or "介绍一下"
_ASKS_FOR_PROSE = re.compile(
    r"\b(?:explain|describe|discuss|write|summari[sz]e|translate|suggest|recommend|generate|create|design|draft|compare"
    r"|analy[sz]e|list|provide|tell me|how (?:do|can|to|does)|what are|why|advice|ideas?|essay|story|help)\b"
    r"|説明|教えて|書いて|述べ|要約|作成|挙げ|解释|介绍|写一|总结|翻译|建议|分析|如何|什么是"
)
# A request for one answer, in the lower-cased question: "how many" or "多少"
_ASKS_FOR_AN_ANSWER = re.compile(
    r"\b(?:how (?:many|much|long|far|old)|calculate|compute|find|solve|determine|evaluate|prove|derive|which|exactly"
    r"|probability|riddle|puzzle)\b|多少|计算|求|几|いくつ|計算"
)


def word_features(trace: Trace) -> FeatureColumns:
    matches = find_matches(trace)
    question, reply = trace.question, trace.reply
    others = {
        "question": question,
        "question_end": question[-_END_OF_TEXT:],
        "reply": reply,
        "reply_start": reply[:_END_OF_TEXT],
        "reply_end": reply[-_END_OF_TEXT:],
        "reasoning_end": trace.reasoning[-_END_OF_TEXT:],
        "answer": matches.answer.text,
    }
    other_words = Words.of(list(others.values())).content
    features = _match_features(trace.words, matches) | _shape_features(trace) | _mood_features(trace.words)
    numbers, other_numbers = (each.where(each.kinds == Kind.NUMBER) for each in (trace.words.content, other_words))
    features |= _echo_features("numbers", 1, numbers, other_numbers, list(others))
    for size in (1, 2, 4):
        features |= _echo_features(f"grams{size}", size, trace.words.content, other_words, list(others))
    whole_trace = _whole_trace_features(trace, matches, other_words.text(0), other_words.text(2))
    features |= {f"trace_{name}": np.full(len(trace.sentences), float(value)) for name, value in whole_trace.items()}
    return features | _word_slots(trace.words, matches.is_answer)


def history(name: str, happened: np.ndarray) -> FeatureColumns:
    """Return features for an event: where it happens, its running count, and the distance to the last and next one."""
    index, so_far = np.arange(len(happened)), happened.cumsum()
    previous = np.maximum.accumulate(np.where(happened > 0, index, -1))
    following = np.minimum.accumulate(np.where(happened > 0, index, len(index))[::-1])[::-1]
    return {
        name: happened,
        f"{name}_first": happened * (so_far == 1),
        f"{name}_seen": np.minimum(so_far, 1),
        f"{name}_count": np.log1p(so_far),
        f"{name}_share": so_far / max(1, so_far[-1]),
        f"{name}_since": np.log1p(index - previous),
        f"{name}_until": np.log1p(np.append(following[1:], len(index)) - index),
    }


def _match_features(words: Words, matches: Matches) -> FeatureColumns:
    """Return features for where the answer appears, and whether it is presented as a result there."""
    is_last = words.edges[words.owners + 1] - np.arange(len(words.codes)) <= _END_OF_SENTENCE
    says = words.has(_SAYS)
    longest = max((len(part.codes) for part in matches.parts), default=1)
    said_before = np.cumsum(says)
    is_said = said_before > np.pad(said_before, (longest + 1, 0))[: len(says)]
    at_end, said = (words.total(matches.is_answer & flags) > 0 for flags in (is_last, is_said))
    reached, has_answer = matches.reached, matches.reached.sum(1) > 0
    features: FeatureColumns = {}
    tables = {"exact": matches.exact, "reached": reached, "overlap": matches.overlap}
    tables["said"] = reached & (at_end & said)[:, None]
    for name, table in tables.items():
        so_far = np.maximum.accumulate(table).sum(1) / max(1, len(matches.parts))
        features |= {
            f"match_{name}": table.sum(1) / max(1, len(matches.parts)),
            f"match_{name}_so_far": so_far,
            f"match_{name}_gained": np.diff(so_far, prepend=0),
            f"match_{name}_to_come": so_far[-1] - so_far,
        }
    is_complete = features["match_reached_to_come"] == 0
    is_whole = (features["match_reached"] == 1) | matches.names_letter
    names_answer = words.total(words.has(_ANSWER_WORDS)) > 0
    # A rival is another number that some sentence puts forward as the answer.
    is_claimed = (words.kinds == Kind.NUMBER) & is_last & is_said & (names_answer & ~has_answer)[words.owners]
    is_rival = words.has(words.codes[is_claimed]) & is_last & is_said & ~matches.is_answer
    return features | {
        **history("match_named", (names_answer & has_answer & is_complete) * 1.0),
        **_rates("rival_named", words.total(is_claimed) > 0),
        **_rates("rival", words.total(is_rival) > 0),
        **_rates("match_rate", has_answer),
        "match_at_end": at_end,
        "match_after_is": said,
        "match_letter": matches.names_letter,
        "match_last_part": reached[:, -1:].sum(1) > 0,
        **history("match_whole", is_whole * 1.0),
        **history("match_any", (has_answer & is_complete) * 1.0),
        **history("match_result", (at_end & said & is_complete) * 1.0),
    }


def _mood_features(words: Words) -> FeatureColumns:
    features: FeatureColumns = {}
    for name, codes in _MOODS.items():
        features |= _rates(f"mood_{name}", words.total(words.has(codes)) > 0)
    return features


def _rates(name: str, happened: np.ndarray) -> FeatureColumns:
    """Return an event's flags and its frequency in the next few sentences, all later ones and all earlier ones."""
    so_far, before = happened.cumsum(), np.arange(len(happened))
    return {
        name: happened,
        f"{name}_next": np.sqrt(_ahead(happened)),
        f"{name}_later": np.sqrt((so_far[-1] - so_far) / (before[::-1] + _NEIGHBOURS)),
        f"{name}_earlier": np.sqrt(so_far / (before + _NEIGHBOURS)),
    }


def _echo_features(prefix: str, size: int, words: Words, others: Words, names: list[str]) -> FeatureColumns:
    """Return features for how n-grams of `size` words recur in the reasoning and in `others`, such as the reply."""
    grams = words.grams(size)
    distinct, first, kind_of, times = tally(grams)
    their_grams = others.grams(size)
    slots = np.searchsorted(distinct, their_grams)
    is_shared = np.append(distinct, -1)[slots] == their_grams
    occurs_in = np.zeros((len(names), len(distinct)), dtype=bool)
    occurs_in[others.owners[is_shared], slots[is_shared]] = True
    is_fresh = ~occurs_in[names.index("question")]
    lengths = np.maximum(1, np.diff(words.edges))

    def first_here(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(words.owners[first[chosen]], minlength=words.texts)

    new, lasting = first_here(is_fresh), first_here(is_fresh & (times > 2))
    features = {
        "new": new / lengths,
        "new_so_far": new.cumsum() / max(1, new.sum()),
        "new_ahead": _ahead(new) / np.maximum(1, _ahead(lengths)),
        "lasting": np.log1p(lasting),
        "lasting_to_come": 1 - lasting.cumsum() / max(1, lasting.sum()),
        "question": words.total(occurs_in[names.index("question_end")][kind_of]) / lengths,
    }
    for name, occurs in zip(names[2:], occurs_in[2:], strict=True):
        gained = first_here(occurs & is_fresh)
        features |= {
            name: words.total(occurs[kind_of]) / lengths,
            f"{name}_gained": np.log1p(gained),
            f"{name}_so_far": gained.cumsum() / max(1, gained.sum()),
            f"{name}_to_come": np.log1p(gained.sum() - gained.cumsum()),
        }
    # N-grams that are rare in the reasoning show which of its sentences the reply repeats, and where in the reply.
    reply = names.index("reply")
    start, end = others.edges[reply : reply + 2]
    place = np.zeros(len(distinct) + 1)
    place[slots[start:end][is_shared[start:end]][::-1]] = np.flatnonzero(is_shared[start:end])[::-1] / max(
        1, end - start
    )
    weights = ((occurs_in[reply] & is_fresh) / times)[kind_of]
    retold = words.total(weights)
    features["retold_so_far"] = retold.cumsum() / max(1, retold.sum())
    features["place_in_reply"] = words.total(weights * place[kind_of]) / (retold + 0.1)
    return {f"{prefix}_{name}": values for name, values in features.items()}


def _ahead(values: np.ndarray) -> np.ndarray:
    """Return, for each sentence, the sum of `values` over the next `_NEIGHBOURS` sentences."""
    so_far = values.cumsum()
    return so_far[np.minimum(np.arange(len(values)) + _NEIGHBOURS, len(values) - 1)] - so_far


def _shape_features(trace: Trace) -> FeatureColumns:
    words, (starts, ends) = trace.words, np.array(trace.sentences).T
    gaps = map(slice, ends[:-1].tolist(), starts[1:].tolist())
    line_ends = np.array([2, *(trace.response[gap].count("\n") for gap in gaps), 2])
    lengths = np.diff(words.edges)
    so_far, sizes = lengths.cumsum(), np.maximum(1, lengths)
    return {
        "shape_position": so_far / max(1, so_far[-1]),
        "shape_before": np.log1p(so_far),
        "shape_after": np.log1p(so_far[-1] - so_far),
        "shape_length": np.log1p(lengths),
        "shape_starts_line": line_ends[:-1] > 0,
        "shape_starts_paragraph": line_ends[:-1] > 1,
        "shape_ends_line": line_ends[1:] > 0,
        "shape_ends_paragraph": line_ends[1:] > 1,
        "shape_numbers": words.total(words.kinds == Kind.NUMBER) / sizes,
        "shape_symbols": words.total(words.kinds == Kind.SYMBOL) / sizes,
    }


def _whole_trace_features(trace: Trace, matches: Matches, question: Words, reply: Words) -> dict[str, float]:
    def share(words: Words, kind: Kind) -> float:
        return float((words.kinds == kind).sum() / max(1, len(words.kinds)))

    asked = trace.question.lower()
    return {
        **{f"answer_in_{form}": matches.answer.form == form for form in _FORMS},
        "answer_is_letter": bool(matches.answer.letter),
        "answer_parts": np.log1p(len(matches.parts)),
        "answer_length": np.log1p(sum(len(part.codes) for part in matches.parts)),
        "answer_is_number": any(share(part, Kind.NUMBER) > 0.4 for part in matches.parts),
        "answer_in_question": any(np.isin(part.codes, question.codes).all() for part in matches.parts),
        "answer_reached": matches.reached.any(0).sum() / max(1, len(matches.parts)),
        "has_reply": bool(trace.reply),
        "reply_length": np.log1p(len(reply.codes)),
        "reply_share": len(reply.codes) / max(1, len(reply.codes) + len(trace.words.content.codes)),
        "reply_numbers": share(reply, Kind.NUMBER),
        "reply_symbols": share(reply, Kind.SYMBOL),
        "question_length": np.log1p(len(question.codes)),
        "question_numbers": share(question, Kind.NUMBER),
        "asks_for_prose": np.log1p(len(set(_ASKS_FOR_PROSE.findall(asked)))),
        "asks_for_an_answer": bool(_ASKS_FOR_AN_ANSWER.search(asked)),
    }


def _word_slots(words: Words, is_answer: np.ndarray) -> FeatureColumns:
    """Return the codes of each sentence's first and last words, and of those around its last mention of the answer."""
    codes = np.where(is_answer, _THE_ANSWER, np.where(words.kinds == Kind.NUMBER, _A_NUMBER, words.codes))
    starts, ends = words.edges[:-1], words.edges[1:]
    mention = np.full(words.texts, -FIRST_WORDS)
    np.maximum.at(mention, words.owners[is_answer], np.flatnonzero(is_answer))
    places = {f"word_first_{step + 1}": starts + step for step in range(FIRST_WORDS)}
    places |= {f"word_last_{step + 1}": ends - 1 - step for step in range(LAST_WORDS)}
    places |= {f"word_answer{step:+}": mention + step for step in _AROUND_THE_ANSWER}
    table = np.stack(list(places.values()))
    found = np.append(codes, 0)[np.where((table >= starts) & (table < ends), table, -1)]
    return dict(zip(places, found, strict=True))
