"""Run the command line as `python -m hcc_datasets`, which is the form that `accelerate launch` needs."""

from hcc_datasets.cli import main

main()
