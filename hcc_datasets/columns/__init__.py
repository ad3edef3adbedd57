"""The callables that `Dataset.map` takes."""
