"""The online gradient method: each row is predicted, then learnt, then forgotten."""
