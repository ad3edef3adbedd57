"""The frozen backbone and the head. Importing this makes `AutoModel` load cutters without a trust flag.

The modules here import only each other, torch and transformers' own requirements: saving a cutter copies them.
"""

from transformers import AutoConfig, AutoModel

from .configuration_hcc import HCCConfig
from .modeling_hcc import HCCModel

AutoConfig.register(HCCConfig.model_type, HCCConfig, exist_ok=True)
AutoModel.register(HCCConfig, HCCModel, exist_ok=True)
HCCConfig.register_for_auto_class()
HCCModel.register_for_auto_class("AutoModel")

__all__ = ["HCCConfig", "HCCModel"]
