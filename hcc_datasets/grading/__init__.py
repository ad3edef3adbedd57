"""Decide whether a response ends on the gold answer."""
