"""Every row by name, in the order of the tables."""

from benchmarks.rows import curves, lasso, least_squares, logistic, resources, shrinkage, streams

FAMILIES = [least_squares, shrinkage, lasso, logistic, curves, streams, resources]
ROWS = {row.name: row for family in FAMILIES for row in family.ROWS}
