"""Clean a whole corpus, write the output folder and its dataset card, and push them to the Hub."""
