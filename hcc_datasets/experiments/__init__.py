"""The papers' experiments: generating and screening chains, labelling, fine-tuning, evaluating and comparing."""
