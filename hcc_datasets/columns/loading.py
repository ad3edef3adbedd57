"""Load a cutter as an `HCCModel`, from the package, a folder or the Hub."""

import json
from pathlib import Path

import safetensors.torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError, HTTPError

from hcc_datasets.columns.lazy_cutter import CARD, CONFIG, PRESETS, SHIPPED, WEIGHTS, digest_of_cutter
from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.backbone import backbone_identity
from hcc_datasets.resources import read_resource

# Fields that say where and by what a config was saved, and have no bearing on a cut.
_PROVENANCE = ("_name_or_path", "architectures", "auto_map", "dtype", "transformers_version")


def load_cutter(source: str | None, revision: str | None = None) -> HCCModel:
    """Load a cutter's head (its small trained network). The code saved with a cutter is never downloaded or run."""
    folder = SHIPPED if source is None else PRESETS.get(source) or _folder(source, revision)
    source = source or str(SHIPPED)
    fix = "Give a folder or Hub repository written by `hcc train` or by HCCModel.save_pretrained."
    try:
        model_type = json.loads((folder / CONFIG).read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        raise OSError(f"{source!r} is not a cutter: it has no readable {CONFIG} with a model_type. {fix}") from None
    if model_type != HCCConfig.model_type:
        raise OSError(f"{source!r} is not a cutter but a {model_type} model. {fix}")
    if not (folder / WEIGHTS).is_file():
        raise OSError(f"The cutter {source!r} has no weights: {WEIGHTS} is missing. Fetch it again.")
    model = HCCModel.from_pretrained(folder)
    if folder == SHIPPED:
        model.card = read_resource("model_card/README.md")
    elif (folder / CARD).is_file():
        model.card = (folder / CARD).read_text(encoding="utf-8-sig")
    return model


def _folder(source: str, revision: str | None) -> Path:
    if Path(source).is_dir():
        return Path(source)
    if Path(source).exists():
        raise OSError(f"{source!r} is a file, not a cutter. Give the folder that holds {CONFIG} and {WEIGHTS}.")
    try:
        # The config comes first, so that naming a language model by mistake does not download it.
        folder = Path(snapshot_download(source, revision=revision, allow_patterns=[CONFIG]))
        if HCCConfig.get_config_dict(folder)[0].get("model_type") == HCCConfig.model_type:
            snapshot_download(source, revision=folder.name, allow_patterns=[WEIGHTS, CARD])
    except (OSError, HFValidationError, HTTPError) as error:
        raise OSError(
            f"The cutter {source!r} is no folder here, and the Hub did not give it ({type(error).__name__}). Check the "
            "name and the connection, and log in with `hf auth login` if it is private."
        ) from None
    return folder


def pack(model: HCCModel) -> tuple[str, bytes]:
    """Return a model's settings as JSON and its weights as bytes, the same wherever it was loaded from."""
    # Leave out default values, so that new fields in a later release or in transformers do not change the digest.
    defaults = HCCConfig().to_dict()
    settings = {
        key: value
        for key, value in model.config.to_dict().items()
        if key not in _PROVENANCE and (key not in defaults or value != defaults[key])
    }
    weights = {name: tensor.detach().cpu().clone() for name, tensor in model.state_dict().items()}
    return json.dumps(settings, sort_keys=True), safetensors.torch.save(weights)


def unpack(settings: str, weights: bytes) -> HCCModel:
    model = HCCModel(HCCConfig.from_dict(json.loads(settings)))
    model.load_state_dict(safetensors.torch.load(weights), assign=True)
    return model.eval()


def digest(model: HCCModel) -> str:
    return digest_of_cutter(*pack(model), backbone_identity(model.config))
