"""A fitted model as text, figures and HTML."""
