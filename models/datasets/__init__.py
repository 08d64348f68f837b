"""The public data sets of the two papers: their schemas, their files and their splits."""
