"""Read files, folders and Hub datasets as rows. Every command reads its source through this package."""
