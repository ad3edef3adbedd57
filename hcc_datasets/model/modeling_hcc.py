"""The head: the small trained network that predicts where to cut.

Equation numbers follow He et al., arXiv 2605.29288, section 4.
"""

import importlib
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from huggingface_hub import HfApi
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

# Loading a folder, transformers 5.5 finds only the modules that this file imports itself.
from .attention import use_blocks_where_faster  # noqa: F401
from .backbone import Backbone, load_tokenizer
from .card import describe, for_repository
from .configuration_hcc import HCCConfig
from .decision import soften
from .devices import in_batches
from .hub import explain_hub, open_repository, present_card
from .layers import DiagnosticHead, SequenceEncoder, SequentialLatent, Standardise, WordInput, huber
from .windows import tokenize

_SENTENCES_A_BATCH = 4096


@dataclass
class HCCOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None
    """(batch, T + 1): the logit of keeping exactly t sentences, for t = 0..T; -inf on padding."""
    deletion_logits: Tensor | None = None
    uncertainty: Tensor | None = None
    geometry: Tensor | None = None
    loss_terms: dict[str, Tensor] | None = None
    """The five unweighted terms of equation 15: cut, del, kl, ent and geo."""
    open_logits: Tensor | None = None
    """(batch,): the logit that a trace is open-ended, or None if the cutter was not trained to predict that."""


class Judgement(NamedTuple):
    """The head's predictions for one trace."""

    probabilities: np.ndarray
    """For each sentence, the probability that it is the last to keep."""
    open_ended: float = 0.0
    """The probability that the trace has no conclusion to cut after."""


class HCCModel(PreTrainedModel):
    """Predicts the last sentence to keep, from text features, a frozen language model's sentence states, or both.

    This module holds and saves only the trained head. `encode` loads the backbone (the frozen language model) when it
    is needed. In a cutter with several heads, this module is the first head and `other_heads` holds the rest. Their
    predictions are averaged outside training. In an adapted cutter, `earlier` is the cutter that it started from, which
    still reads the groups of traces that had no corrected label.
    """

    config_class = HCCConfig
    config: HCCConfig
    main_input_name = "states"
    # Accept `attn_implementation="sdpa"`. It changes nothing: the head has no attention, and the backbone uses the
    # fused kernel anyway.
    _supports_sdpa = True

    def __init__(self, config: HCCConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.state_scaler = Standardise(config.state_size)
        self.state_input = nn.Linear(config.state_size, size)
        if config.cues:
            width = len(config.cues) - config.word_slots
            self.cue_scaler = Standardise(width)
            if config.word_slots:
                self.word_input = WordInput(config.vocabulary_size, config.word_slots)
                width += self.word_input.size
            self.cue_input = nn.Sequential(nn.Linear(width, size), nn.GELU(), nn.Linear(size, size))
        self.dropout = nn.Dropout(config.dropout)
        self.encoder = SequenceEncoder(size, config.encoder_layers, config.dropout)
        self.latent = SequentialLatent(size, config.latent_size)
        self.uncertainty_head = DiagnosticHead(size)
        self.geometry_head = DiagnosticHead(size)
        self.alpha_ent = nn.Parameter(torch.ones(()))
        self.alpha_geo = nn.Parameter(torch.ones(()))
        self.fusion_norm = nn.LayerNorm(size)
        self.start_state = nn.Parameter(torch.zeros(size))
        self.cut_head = nn.Linear(size, 1)
        self.deletion_head = nn.Linear(size, 1)
        if config.lambda_open:
            self.open_head = nn.Linear(size, 1)
        self.other_heads = nn.ModuleList(HCCModel(config.one_head()) for _ in range(config.heads - 1))
        self.earlier = HCCModel(config.before_adapting()) if config.adapted_groups else None
        self._reader: tuple[PreTrainedTokenizerBase, Backbone] | None = None
        self.card: str | None = None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Keep each layer's own initialisation: the inherited one is made for wide transformers."""

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Load a cutter. Raise an error for missing or mismatched weights, where transformers would use random ones."""
        wants_report = kwargs.pop("output_loading_info", False)
        kwargs.update(output_loading_info=True, ignore_mismatched_sizes=True, use_safetensors=True)
        fix = "Download or save the cutter again."
        try:
            model, report = cast(Any, super().from_pretrained(name, *args, **kwargs))
        except SafetensorError as error:
            raise OSError(f"The weights of the cutter {str(name)!r} are damaged ({error}). {fix}") from None
        if bad := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
            raise OSError(
                f"The cutter {str(name)!r} has {len(bad)} weights missing or of another shape than its config.json "
                f"says, such as {bad[0]}. {fix}"
            )
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        """Save the cutter as transformers does, and add a model card unless the folder already has one."""
        super().save_pretrained(save_directory, *args, **kwargs)
        if not (readme := Path(save_directory, "README.md")).exists():
            readme.write_text(self._card(), encoding="utf-8")

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = None, token: str | bool | None = None, **commit: Any
    ) -> str:
        """Upload the cutter and its card, and return the repository's URL. `commit` is passed to `upload_folder`.

        The inherited method is not used because it would replace the card.
        """
        if Path(self.config.backbone).is_absolute():
            raise OSError(
                "This cutter's backbone is a local folder, so nobody else could load it. Put the backbone on the Hub "
                'and name it as "backbone" in the config.'
            )
        api = HfApi(token=token)
        repo_id = open_repository(api, repo_id, repo_type="model", private=private)
        with explain_hub(repo_id), tempfile.TemporaryDirectory() as folder:
            if revision := commit.get("revision"):
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            present = present_card(api, repo_id, repo_type="model", revision=revision)
            Path(folder, "README.md").write_text(for_repository(self._card(), present, repo_id), encoding="utf-8")
            self.save_pretrained(folder)
            api.upload_folder(repo_id=repo_id, folder_path=folder, **commit)
        return f"{api.endpoint}/{repo_id}"

    def _card(self) -> str:
        return self.card or describe(self.config, backbone_is_public=not Path(self.config.backbone).is_absolute())

    def cut(self, question: Any = None, response: Any = None, *, messages: Any = None, **options: Any) -> Any:
        """Cut a trace, given as a question and a response or as a chat. `options` are those of `HCCCutter`."""
        try:
            # Not an import statement, or transformers would require the package just to load this model.
            cutters = importlib.import_module("hcc_datasets.columns.cutter")
        except ImportError as error:
            raise ImportError(
                "Cutting needs the hcc-datasets package, which finds the sentences and computes the text features "
                "that this model reads. Install it with `pip install .` in a clone of hcc-datasets."
            ) from error
        # The cutter is cached by its options, which a list cannot be part of.
        options = {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}
        cutter = cutters.cutter_of(self, **{"device": str(self.device), **options})
        return cutter.cut(question, response, messages=messages)

    def encode(self, questions: Sequence[str], sentences: Sequence[Sequence[str]]) -> dict[str, Tensor]:
        """Return the `states` and `mask` arguments of `forward`. Each sentence must include its leading white space."""
        if self._reader is None or self._reader[1].device != self.device:
            self._reader = load_tokenizer(self.config), Backbone.load(self.config, self.device)
        tokenizer, backbone = self._reader
        states = backbone.states(tokenize(tokenizer, questions, sentences))
        return {"states": pad(states), "mask": padding_mask(states)}

    def forward(
        self,
        states: Tensor,
        cues: Tensor | None = None,
        mask: Tensor | None = None,
        labels: Tensor | None = None,
        uncertainty_targets: Tensor | None = None,
        geometry_targets: Tensor | None = None,
        accepted: Tensor | None = None,
        open_labels: Tensor | None = None,
    ) -> HCCOutput:
        """Return the logits of every possible cut, and the loss if `labels` is given.

        `states` is (batch, T, config.state_size), padded on the right, and `mask` is true on real sentences. `cues`
        holds the text features and is (batch, T, len(config.cues)). `labels` is c*, the number of sentences to keep.
        `accepted` has the shape of the logits. If it is given, the loss rewards every cut that it marks, not only c*.
        """
        mask = torch.ones(states.shape[:2], dtype=torch.bool, device=states.device) if mask is None else mask.bool()
        embedded = self._embed(states, cues)
        context = self.encoder(embedded, mask)  # (1)
        boundary, kl = self.latent(context)  # (2) to (5)
        s_ent, uncertainty = self.uncertainty_head(context)  # (6)
        s_geo, geometry = self.geometry_head(context)  # (8)
        fused = self.fusion_norm(boundary + self.alpha_geo * s_geo + self.alpha_ent * s_ent)  # (10)
        with_start = torch.cat([self.start_state.expand(len(fused), 1, -1), fused], 1)
        logits = self.cut_head(with_start).squeeze(-1)  # (11)
        logits = logits.masked_fill(nn.functional.pad(~mask, (1, 0)), -torch.inf)
        deletion_logits = self.deletion_head(fused).squeeze(-1)  # (13)
        open_logits = None
        if self.config.lambda_open:
            open_logits = (self.open_head(embedded).squeeze(-1) * mask).sum(1) / mask.sum(1)
        if self.other_heads and not self.training:
            others = [head(states, cues, mask) for head in self.other_heads]
            each = torch.stack([logits, *(other.logits for other in others)])
            logits = each.log_softmax(-1).logsumexp(0) - math.log(len(each))
            if open_logits is not None:
                open_logits = torch.stack([open_logits, *(other.open_logits for other in others)]).mean(0)

        loss = terms = None
        if labels is not None:
            deleted = torch.arange(mask.shape[1], device=mask.device) >= labels[:, None]
            deletion = nn.functional.binary_cross_entropy_with_logits(
                deletion_logits, deleted.to(deletion_logits), reduction="none"
            )
            per_sentence = {
                "del": deletion,  # (14)
                "kl": kl,  # (5)
                "ent": huber(uncertainty, uncertainty_targets),  # (7)
                "geo": huber(geometry, geometry_targets),  # (9)
            }
            terms = {name: (term * mask).sum(1).mean() for name, term in per_sentence.items()}
            auxiliary = sum(getattr(self.config, f"lambda_{name}") * term for name, term in terms.items())
            terms["cut"] = nn.functional.cross_entropy(logits, labels)  # (12)
            if accepted is not None:
                terms["cut"] = -logits.log_softmax(1).masked_fill(~accepted, -torch.inf).logsumexp(1).mean()
            loss = terms["cut"] + auxiliary  # (15)
            if open_logits is not None and open_labels is not None:
                missed = nn.functional.binary_cross_entropy_with_logits(open_logits, open_labels.to(open_logits))
                loss = loss + self.config.lambda_open * missed
        return HCCOutput(loss, logits, deletion_logits, uncertainty, geometry, terms, open_logits)

    def batch_cut_probabilities(self, states: Sequence[Tensor], cues: Sequence[Tensor]) -> list[np.ndarray]:
        """Return, for each trace, each sentence's calibrated probability of being the last to keep."""
        return [estimate.probabilities for estimate in self.estimate(states, cues)]

    @torch.no_grad()
    def estimate(self, states: Sequence[Tensor], cues: Sequence[Tensor], version: int = 0) -> list[Judgement]:
        """Return the predictions for traces of any length, running them in batches.

        A cut always keeps at least one sentence, so the probability of keeping none is added to the first sentence's.
        `version` is an index into `versions()`.
        """
        order = sorted(range(len(states)), key=lambda index: -len(states[index]))
        temperature, found = (self.config.calibration or {}).get("temperature", 1), {}

        def run(part: slice) -> None:
            some = [states[index] for index in order[part]]
            inputs = (pad(some), pad([cues[index] for index in order[part]]), padding_mask(some))
            output = self.versions()[version](*(each.to(self.device) for each in inputs))
            rows = output.logits.float().softmax(1).cpu().numpy()
            rows[:, 1] += rows[:, 0]
            opens = [0.0] * len(rows) if output.open_logits is None else output.open_logits.sigmoid().tolist()
            for index, row, open_ended in zip(order[part], rows, opens, strict=True):
                found[index] = Judgement(soften(row[1 : len(states[index]) + 1], temperature), open_ended)

        fix = "Free that device, or choose another."
        in_batches(run, [len(states[index]) for index in order], _SENTENCES_A_BATCH, fix)
        return [found[index] for index in range(len(states))]

    def versions(self) -> list["HCCModel"]:
        """Return this cutter, then the one that it was adapted from, and so on."""
        return [self, *(self.earlier.versions() if self.earlier else ())]

    def _embed(self, states: Tensor, cues: Tensor | None) -> Tensor:
        # To stop the head memorising a small training set, training hides some state dimensions and some text features
        # throughout each trace, and hides the states entirely for some traces.
        hidden = self.start_state.new_zeros(*states.shape[:2], self.config.hidden_size)
        if self.config.reads_states:
            hidden = self.state_input(self._hide(self.state_scaler(states), self.config.state_dropout))
        if self.training:
            hidden = hidden * (torch.rand_like(hidden[:, :1, :1]) >= self.config.state_blackout)
        if self.config.cues:
            if cues is None:
                raise ValueError(
                    f"This cutter also reads {len(self.config.cues)} text features per sentence. Pass cues=, computed "
                    "with hcc_datasets.traces.features.compute_features, or use hcc_datasets.HCCCutter, which "
                    "computes them for you."
                )
            measurements, codes = cues.tensor_split([cues.shape[-1] - self.config.word_slots], -1)
            features = self._hide(self.cue_scaler(measurements), self.config.cue_dropout)
            if self.config.word_slots:
                features = torch.cat([features, self.word_input(self._hide_words(codes))], -1)
            hidden = hidden + self.cue_input(features)
        return self.dropout(hidden)

    def _hide_words(self, codes: Tensor) -> Tensor:
        """In training, hide some words, and for some traces all of them, as in a language that is new to the head."""
        if not self.training:
            return codes
        shown = torch.rand_like(codes) >= self.config.word_dropout
        return codes * (shown & (torch.rand_like(codes[:, :1, :1]) >= self.config.word_blackout))

    def _hide(self, features: Tensor, share: float) -> Tensor:
        return nn.functional.dropout1d(features.mT, share, self.training).mT


def pad(rows: Sequence[Tensor]) -> Tensor:
    return nn.utils.rnn.pad_sequence(list(rows), batch_first=True)


def padding_mask(rows: Sequence[Tensor]) -> Tensor:
    return pad([torch.ones(len(row), dtype=torch.bool, device=row.device) for row in rows])
