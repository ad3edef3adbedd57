"""Where a row keeps its question, its traces, copies of them and its gold answer."""
