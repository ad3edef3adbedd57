"""One response as text: tags, sentences, answers, text features and deletion. Nothing here imports torch."""
