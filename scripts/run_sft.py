"""Run `hcc sft`: accelerate launch scripts/run_sft.py cleaned --output student"""

import sys

from hcc_datasets.cli import main

if __name__ == "__main__":
    main(["sft", *sys.argv[1:]])
