"""Traces that state their answer before deriving it: measuring them, and deleting that statement."""
