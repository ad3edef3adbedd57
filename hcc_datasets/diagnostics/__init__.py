"""Measure uncertainty and hidden-state movement, sentence by sentence (He et al., appendix C)."""
