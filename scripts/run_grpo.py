"""Run `hcc grpo`: accelerate launch scripts/run_grpo.py problems.jsonl --model student --output reinforced"""

import sys

from hcc_datasets.cli import main

if __name__ == "__main__":
    main(["grpo", *sys.argv[1:]])
