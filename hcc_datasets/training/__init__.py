"""Train and calibrate a cutter's head (its small network) on labelled traces."""
