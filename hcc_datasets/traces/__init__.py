"""Parse a response, compute its text features and delete text from it. Nothing here imports torch."""
