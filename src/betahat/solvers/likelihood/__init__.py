"""Models that are a likelihood of linear scores: its maximum, with or without a penalty."""
