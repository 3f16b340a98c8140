"""The online gradient method: each row is predicted, then learnt, then forgotten."""

from betahat.errors import BetahatError


class Diverged(BetahatError):
    """The fault lies with the rate, and not with the row at which it showed."""
