"""`hcc audit`: what is wrong with a corpus, on one page."""
