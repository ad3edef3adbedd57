"""Training and calibrating a head on labelled traces."""
