"""The HTML report that `hcc audit` writes, and the view of one trace for notebooks."""
