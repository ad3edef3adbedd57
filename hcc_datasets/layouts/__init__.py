"""Find where a row keeps its question, its traces, any copies of them and its gold (known correct) answer."""
