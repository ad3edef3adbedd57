"""Measure how often traces state their answer before deriving it, and delete that statement."""
