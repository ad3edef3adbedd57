"""Keep `compute_cues`, the released name of `compute_features`, importable.

A cutter's config and its `forward` method use the name `cues` for the text features.
"""

from hcc_datasets.traces.features import compute_features

compute_cues = compute_features
