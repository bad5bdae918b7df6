"""One file for each lineage, with a list named CASES. Every file here is found by itself."""
