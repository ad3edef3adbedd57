"""Run `hcc experiment`: python scripts/run_experiment.py recipe.yaml --output experiment"""

import sys

from hcc_datasets.cli import main

if __name__ == "__main__":
    main(["experiment", *sys.argv[1:]])
