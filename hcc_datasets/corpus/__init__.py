"""Clean a whole corpus: the output folder, its card, and pushing it to the Hub."""
