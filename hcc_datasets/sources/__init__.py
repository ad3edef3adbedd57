"""Read files, folders and Hub datasets as rows. Every command reads through here."""
