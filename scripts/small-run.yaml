# The comparison at a size for two CPU cores. Run it in a folder with traces.jsonl and gsm8k.jsonl.
format_version: 1
extends: harmful-continuation
student: HuggingFaceTB/SmolLM2-135M-Instruct
corpus: traces.jsonl
arms: [vanilla, hcc, random]
benchmarks:
  MATH500: null
  AMC23: null
  GSM8K: {source: gsm8k.jsonl, limit: 50}
sft:
  learning_rate: 3.0e-4
  num_train_epochs: 1
  effective_batch_size: 2
eval:
  max_tokens: 640
  batch_size: 50
