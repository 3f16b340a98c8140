"""Figures. Each kind is a function that draws on the axes it is given; `kinds.py` lists them."""
