"""Check a response's final answer against the gold (known correct) answer."""
