"""The online gradient method: each row is predicted, then learnt, then forgotten.

The loops, `adaptive.adapt` and `textbook.descend`, change the arrays of a `State` in place. A row
is its dense values x[i] and its sparse entries. Both loops return the position of the row at which
they could not go on, or −1. An argument that is None leaves its code out of the compiled loop:
`n_scores` for a numeric response, `sums` for many dense columns, and `sparse` for no sparse ones.
"""

from betahat.errors import BetahatError


class Diverged(BetahatError):
    """The fault lies with the rate, and not with the row at which it showed."""
