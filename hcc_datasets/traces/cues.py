"""The released name of `compute_features`. A cutter's config and its `forward` call the text features "cues"."""

from hcc_datasets.traces.features import compute_features

compute_cues = compute_features
