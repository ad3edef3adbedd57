"""Text alone: layouts, delimiters, sentences, answers and splicing. Nothing here imports torch."""
