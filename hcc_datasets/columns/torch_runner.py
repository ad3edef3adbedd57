"""Run a cutter's model in torch, with its backbone if it has one."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from hcc_datasets.columns.runners import Scores
from hcc_datasets.columns.versions import by_version
from hcc_datasets.columns.workers import Hardware, spare_cores, start_features
from hcc_datasets.model.backbone import Backbone, load_tokenizer, no_states
from hcc_datasets.model.devices import pick_token_budget
from hcc_datasets.model.modeling_hcc import HCCModel, Judgement
from hcc_datasets.model.windows import Tokens, tokenize
from hcc_datasets.traces.features import TextFeatures
from hcc_datasets.traces.trace import Trace, in_groups


class TorchRunner:
    def __init__(self, model: HCCModel, hardware: Hardware, text_workers: int | None) -> None:
        self.model, self.hardware, self.text_workers = model, hardware, text_workers
        self._backbone: Backbone | None = None

    def run(self, traces: Iterable[Trace], rank: int | None) -> Iterator[Scores]:
        device, dtype = self.hardware.settle(rank)
        model = self.model.eval()
        if model.config.reads_states and (self._backbone is None or self._backbone.device != device):
            self._backbone = Backbone.load(model.config, device, dtype, self.hardware.token_budget)
        backbone = self._backbone
        torch.nn.Module.to(model, device)
        workers = self.text_workers if self.text_workers is not None else spare_cores() * (device.type != "cpu")
        for group in in_groups(traces, token_budget=backbone.token_budget if backbone else pick_token_budget(device)):
            started, tokenized = start_features(group, model.config.cues, workers), self._tokenize(group)
            states = backbone.states(tokenized) if backbone else [no_states(len(each.counts)) for each in tokenized]
            found = run_model(model, group, states, list(started))
            for trace, judgement, tokens in zip(group, found, tokenized, strict=True):
                yield Scores(trace, *judgement, tokens.counts)

    def count_tokens(self, trace: Trace) -> np.ndarray:
        return self._tokenize([trace])[0].counts

    def _tokenize(self, traces: list[Trace]) -> list[Tokens]:
        questions, pieces = [trace.question for trace in traces], [trace.pieces() for trace in traces]
        return tokenize(load_tokenizer(self.model.config), questions, pieces)


def run_model(
    model: HCCModel, traces: Sequence[Trace], states: Sequence[torch.Tensor], features: Sequence[TextFeatures]
) -> list[Judgement]:
    """Return the model's probabilities for every sentence of each trace, with 0 for those inside a loop."""

    def estimate(version: int, some: list[int]) -> list[Judgement]:
        shown = [states[index][torch.from_numpy(features[index].shown)] for index in some]
        return model.estimate(shown, [torch.from_numpy(features[index].values) for index in some], version)

    found = by_version(model.config, traces, estimate)
    return [
        Judgement(each.for_every_sentence(probabilities), open_ended)
        for each, (probabilities, open_ended) in zip(features, found, strict=True)
    ]
