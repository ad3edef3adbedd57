"""The cutter's two parts: the head (a small trained network) and the backbone (a frozen language model).

Importing this package registers cutters with `AutoModel`, so that they load without `trust_remote_code`. Saving a
cutter copies these modules into its folder, so they may import only each other, torch, transformers and the packages
that transformers requires.
"""

from transformers import AutoConfig, AutoModel

from .configuration_hcc import HCCConfig
from .modeling_hcc import HCCModel

AutoConfig.register(HCCConfig.model_type, HCCConfig, exist_ok=True)
AutoModel.register(HCCConfig, HCCModel, exist_ok=True)
HCCConfig.register_for_auto_class()
HCCModel.register_for_auto_class("AutoModel")

__all__ = ["HCCConfig", "HCCModel"]
