# He et al., arXiv 2605.29288. Set `corpus` yourself: theirs was 4,780 correct traces for OpenR1-Math-220k problems.
format_version: 1
student: meta-llama/Llama-3.2-3B-Instruct
arms: [base, vanilla, heuristic, hcc, random] # To add the paper's `editor`, set `arms_options: {labels: FILE}`.
seeds: [0]
benchmarks:
  MATH500: math500
  AMC23: amc23
  GSM8K: gsm8k
sft:
  optim: adamw_torch
  learning_rate: 1.0e-5
  # The paper does not give the remaining SFT settings, so these are our choices.
  num_train_epochs: 3
  effective_batch_size: 32
  lr_scheduler_type: cosine
  warmup_steps: 0.05
  max_length: 16384
eval:
  temperature: 0
  max_tokens: 16384 # Our choice, not the paper's.
# The paper gives no GRPO settings either. This stage runs only if `grpo_problems` names a source.
grpo:
  learning_rate: 1.0e-6
  num_generations: 8
  effective_batch_size: 64
  max_completion_length: 8192
  max_steps: 200
  save_steps: 50
