"""Run a cutter that reads only text features, in NumPy.

This computes what `HCCModel.estimate` does, and a test holds the two together. It needs no torch, and on a CPU it is
faster: no trace is padded, all heads and both directions share one loop, and what only training needs is left out.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from threadpoolctl import ThreadpoolController

from hcc_datasets.torchless import decisions

Weights = Mapping[str, np.ndarray]
_EARLIER = "earlier."
# Layers that treat each sentence alone take this many at once, which keeps their values in the processor's cache.
_ROWS = 512
# The error function's approximation 7.1.26 in Abramowitz and Stegun, which is within 1.5e-7.
_ERF_SCALE, _ERF_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
# Threads only slow such small matrix products down, and would compete with other workers.
_THREADS = ThreadpoolController()


class NumpyHead:
    def __init__(self, weights: Weights, temperature: float, version: int = 0) -> None:
        """`version` is an index into `HCCModel.versions()`."""
        weights = {
            name.replace(_EARLIER, ""): each for name, each in weights.items() if name.count(_EARLIER) == version
        }
        prefixes = [name.removesuffix("start_state") for name in sorted(weights) if name.endswith("start_state")]
        own = [name for name in weights if not name.startswith("other_heads.")]
        self.heads = [{name: weights[prefix + name] for name in own} for prefix in prefixes]
        self.layers = sum(name.startswith("encoder.norms.") and name.endswith(".bias") for name in own)
        self.temperature = temperature

    def estimate(self, features: Sequence[np.ndarray]) -> list[tuple[np.ndarray, float]]:
        """Return each trace's probabilities for its last sentence to keep, and its probability of being open-ended."""
        lengths, table = np.array([len(each) for each in features]), np.concatenate(features)
        starts = lengths.cumsum() - lengths
        with _THREADS.limit(limits=1, user_api="blas"), np.errstate(over="ignore"):
            hidden = np.concatenate([self._embed(table[at : at + _ROWS]) for at in range(0, len(table), _ROWS)], 1)
            opens = np.zeros(len(lengths))
            if "open_head.bias" in self.heads[0]:
                each = [_linear(head, "open_head", rows)[:, 0] for head, rows in zip(self.heads, hidden, strict=True)]
                opens = 0.5 + 0.5 * np.tanh(np.add.reduceat(np.mean(each, 0, dtype=float), starts) / lengths / 2)
            steps = _Steps(lengths)
            for layer in range(self.layers):
                hidden += self._lstm(layer, hidden, steps)
                for head, rows in zip(self.heads, hidden, strict=True):
                    rows[:] = _by_rows(partial(_norm, head, f"encoder.norms.{layer}"), rows)
            logits = np.stack(
                [_by_rows(partial(_cut_logits, h), rows) for h, rows in zip(self.heads, hidden, strict=True)]
            )
        keep_none = np.stack([_linear(head, "cut_head", head["start_state"]) for head in self.heads])
        found = []
        for part, open_ended in zip(np.split(logits, starts[1:], axis=1), opens.tolist(), strict=True):
            row = _softmax(np.concatenate([keep_none, part], 1)).mean(0)
            row[1] += row[0]
            found.append((decisions.soften(row[1:], self.temperature), open_ended))
        return found

    def _embed(self, table: np.ndarray) -> np.ndarray:
        measurements, codes = np.split(table, [len(self.heads[0]["cue_scaler.mean"])], axis=1)
        embedded, vocabulary, index = [], None, np.empty(0, np.int64)
        for head in self.heads:
            features = (measurements - head["cue_scaler.mean"]) / head["cue_scaler.scale"]
            if codes.size:
                # Heads that were trained on the same traces have the same vocabulary.
                if vocabulary is None or not np.array_equal(vocabulary, head["word_input.vocabulary"]):
                    vocabulary = head["word_input.vocabulary"]
                    index = _look_up(codes.T.astype(np.int64, order="C"), vocabulary)
                words = head["word_input.embedding.weight"].take(index, axis=0)
                features = np.concatenate([features, *np.tensordot(head["word_input.mix"], words, 1)], axis=1)
            embedded.append(_linear(head, "cue_input.2", _gelu(_linear(head, "cue_input.0", features))))
        return np.stack(embedded)

    def _lstm(self, layer: int, hidden: np.ndarray, steps: "_Steps") -> np.ndarray:
        """Run one bidirectional layer. Arrays are (gate, head, direction, sentence, unit), in torch's gate order."""
        units = hidden.shape[-1] // 2
        w_ih, w_hh, b_ih, b_hh = (
            self._gate_weights(f"encoder.{{}}.{layer}.{name}_l0", units)
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        result = np.empty_like(hidden)
        state = cell = np.zeros((len(self.heads), 2, steps.blocks[0][1][0], units), np.float32)
        for rows, counts in steps.blocks:
            inputs = hidden[:, rows] @ w_ih
            inputs += b_ih + b_hh
            outputs = np.empty(inputs.shape[1:], np.float32)
            for start, count in zip(accumulate(counts, initial=0), counts, strict=False):
                gates = state[..., :count, :] @ w_hh
                gates += inputs[..., start : start + count, :]
                np.exp(gates, out=gates)
                gates += 1
                admit, forget, candidate, emit = np.reciprocal(gates, out=gates)
                cell = forget * cell[..., :count, :] + admit * (2 * candidate - 1)
                state = outputs[..., start : start + count, :] = emit * np.tanh(cell)
            result[:, rows[0], :units], result[:, rows[1], units:] = outputs[:, 0], outputs[:, 1]
        return result

    def _gate_weights(self, name: str, units: int) -> np.ndarray:
        """Scale the weights so that one 1 / (1 + exp(x)) serves all four gates: tanh(x) is 2 sigmoid(2x) - 1."""
        each = np.array([[head[name.format(way)] for way in ("forwards", "backwards")] for head in self.heads])
        by_gate = each.reshape(len(self.heads), 2, 4, units, -1).transpose(2, 0, 1, 4, 3)
        return np.ascontiguousarray(by_gate * np.array([-1, -1, -2, -1], np.float32).reshape(4, 1, 1, 1, 1))


class _Steps:
    """The order in which an LSTM reads several traces: the first sentence of each, then the second, and so on."""

    def __init__(self, lengths: np.ndarray) -> None:
        longest_first = np.argsort(-lengths, kind="stable")
        starts, lengths = (lengths.cumsum() - lengths)[longest_first], lengths[longest_first]
        counts = np.searchsorted(-lengths, -np.arange(lengths[0]))
        step = np.repeat(np.arange(len(counts)), counts)
        trace = np.arange(len(step)) - np.repeat(counts.cumsum() - counts, counts)
        order = np.stack([starts[trace] + step, starts[trace] + lengths[trace] - 1 - step])
        blocks = np.split(counts, np.flatnonzero(np.diff(counts.cumsum() // _ROWS)) + 1)
        rows = np.split(order, np.cumsum([block.sum() for block in blocks])[:-1], axis=1)
        self.blocks: list[tuple[np.ndarray, list[int]]] = [(r, b.tolist()) for r, b in zip(rows, blocks, strict=True)]
        """Runs of steps: the sentences that each direction reads, and how many traces are still being read at each."""


def _look_up(codes: np.ndarray, vocabulary: np.ndarray) -> np.ndarray:
    index = np.searchsorted(vocabulary, codes).clip(max=len(vocabulary) - 1)
    return index * (vocabulary[index] == codes)


def _cut_logits(head: Weights, context: np.ndarray) -> np.ndarray:
    """Equations 2 to 11 of He et al., outside training."""
    mean = np.split(_linear(head, "latent.posterior", context), 2, axis=1)[0]
    fused = _linear(head, "latent.project", mean)
    fused += head["alpha_geo"] * _gelu(_linear(head, "geometry_head.context", context))
    fused += head["alpha_ent"] * _gelu(_linear(head, "uncertainty_head.context", context))
    return _linear(head, "cut_head", _norm(head, "fusion_norm", fused))[:, 0]


def _by_rows(compute: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.concatenate([compute(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)])


def _linear(head: Weights, name: str, values: np.ndarray) -> np.ndarray:
    return values @ head[f"{name}.weight"].T + head[f"{name}.bias"]


def _norm(head: Weights, name: str, values: np.ndarray) -> np.ndarray:
    average = np.full((values.shape[1], 1), 1 / values.shape[1], np.float32)
    centred = values - values @ average
    return centred * (np.square(centred) @ average + 1e-5) ** -0.5 * head[f"{name}.weight"] + head[f"{name}.bias"]


def _gelu(values: np.ndarray) -> np.ndarray:
    size = np.abs(values)
    t = 1 / (1 + _ERF_SCALE / math.sqrt(2) * size)
    tail = _ERF_TERMS[0] * t
    for term in _ERF_TERMS[1:]:
        tail += term
        tail *= t
    tail *= np.exp(-0.5 * np.square(size))
    return 0.5 * (values + size * (1 - tail))


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
