"""Regression that is right by default, says how sure it is, and is fast."""

__version__ = "0.1.0"
