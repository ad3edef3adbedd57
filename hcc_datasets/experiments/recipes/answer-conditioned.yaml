# Lee et al., arXiv 2607.14552. To make the corpora, first run
# `hcc generate PROBLEMS --output chains --arm blind --arm rationalize` against your teacher's server.
format_version: 1
student: Qwen/Qwen3-8B
arms: [base]
corpora:
  blind: chains/corpora/blind.jsonl
  rationalize: chains/corpora/rationalize.jsonl
  blind-length-matched: chains/corpora/blind-length-matched.jsonl
  blind-early: chains/corpora/blind-early.jsonl
  blind-late: chains/corpora/blind-late.jsonl
  rationalize-early: chains/corpora/rationalize-early.jsonl
  rationalize-late: chains/corpora/rationalize-late.jsonl
  rationalize-early-excised: chains/corpora/rationalize-early-excised.jsonl
baseline: blind
seeds: [0, 1, 2]
benchmarks:
  MATH500: math500
  AIME24: aime24
  GSM8K: gsm8k
sft:
  num_train_epochs: 1
  learning_rate: 2.0e-5
  effective_batch_size: 48
  max_length: 10240
eval:
  temperature: 0.6
  top_p: 0.95
  top_k: 20
  max_tokens: 32768
