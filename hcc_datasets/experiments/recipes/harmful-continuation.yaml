# He et al., arXiv 2605.29288. Give your own `corpus`: theirs is 4,780 correct traces for OpenR1-Math-220k problems.
format_version: 1
student: meta-llama/Llama-3.2-3B-Instruct
arms: [base, vanilla, heuristic, hcc, random] # The paper's `editor` arm needs `arms_options: {labels: FILE}`.
seeds: [0]
benchmarks:
  MATH500: math500
  AMC23: amc23
  GSM8K: gsm8k
sft:
  optim: adamw_torch
  learning_rate: 1.0e-5
  # The paper gives none of the following.
  num_train_epochs: 3
  effective_batch_size: 32
  lr_scheduler_type: cosine
  warmup_steps: 0.05
  max_length: 16384
eval:
  temperature: 0
  max_tokens: 16384 # Ours.
# The paper gives no GRPO settings either. This stage runs where `grpo_problems` names a source.
grpo:
  learning_rate: 1.0e-6
  num_generations: 8
  effective_batch_size: 64
  max_completion_length: 8192
  max_steps: 200
  save_steps: 50
