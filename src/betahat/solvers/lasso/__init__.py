"""The lasso and the elastic net, solved exactly and certified by the duality gap."""

from betahat.solvers.lasso.freedom import effective_df
from betahat.solvers.lasso.path import largest_penalty, lasso_path

__all__ = ["effective_df", "largest_penalty", "lasso_path"]
