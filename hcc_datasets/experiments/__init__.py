"""The papers' experiments: generate and screen traces, then fine-tune, evaluate and compare students."""
