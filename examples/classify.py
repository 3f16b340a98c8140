"""Tell a penguin's sex from its measurements, on a year that the model has not seen.

Writes sex.html and boundary.png.
"""

from pathlib import Path

import polars as pl

import betahat as bh

penguins = pl.read_csv(Path(__file__).with_name("penguins.csv"), null_values="NA").drop_nulls()
earlier, later = penguins.filter(pl.col("year") < 2009), penguins.filter(year=2009)

model = bh.fit("sex ~ body_mass_g + bill_depth_mm", earlier)  # a text response means Logistic
print(model.summary())
print(f"\nAccuracy in 2009: {model.score(later):.1%}")

model.plot("boundary", later).savefig("boundary.png", dpi=150)
model.report("sex.html", later)
