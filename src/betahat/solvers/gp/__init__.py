"""Gaussian process regression: exact, and with a cost linear in the rows."""

from betahat.solvers.gp.fit import APPROXIMATE_PAST, METHODS, MOST_EXACT_ROWS, fit_process
from betahat.solvers.gp.process import Process

__all__ = ["APPROXIMATE_PAST", "METHODS", "MOST_EXACT_ROWS", "Process", "fit_process"]
