"""Run `hcc eval`: python scripts/run_eval.py math500 --model student --output math500"""

import sys

from hcc_datasets.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
