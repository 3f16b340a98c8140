"""What goes with a penguin's weight? Writes penguins.html and picture.png."""

from pathlib import Path

import matplotlib.pyplot as plt

import betahat as bh

penguins = Path(__file__).with_name("penguins.csv")

model = bh.fit("body_mass_g ~ flipper_length_mm + species * sex", penguins)
print(model.summary())
model.report("penguins.html", penguins)

# Does the gap between the sexes really differ by species?
simpler = bh.fit("body_mass_g ~ flipper_length_mm + species + sex", penguins)
print(f"\nThe interaction has p = {bh.anova(simpler, model)['p_value']:.2g}.")

newcomer = {"flipper_length_mm": 215, "species": "Gentoo", "sex": "female"}
(mass,), ((low,), (high,)) = model.predict(newcomer), model.predict_interval(newcomer)
print(f"A female Gentoo with 215 mm flippers: {mass:,.0f} g (95%: {low:,.0f} to {high:,.0f}).")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.9), layout="constrained")
model.plot("fit", penguins, inputs=["flipper_length_mm", "species"], ax=left)
left.set_title("Mass by flipper length and species", size=11, weight="bold")
model.plot("coefficients", ax=right)
figure.savefig("picture.png", dpi=110)
