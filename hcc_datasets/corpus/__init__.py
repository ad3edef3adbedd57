"""Whole datasets: sources, cleaning, output folders, cards and the Hub."""
