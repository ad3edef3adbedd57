"""`python -m hcc_datasets`, which is the form that `accelerate launch` takes."""

from hcc_datasets.cli import main

main()
