"""Prepare training corpora, and fine-tune student models on them with trl."""
