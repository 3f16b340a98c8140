"""The ideas behind regression, in seven pictures, on data whose truth is known.

Prints what each picture shows, and writes it as 1-likelihood.png to 7-boundaries.png.
"""

import inspect

import matplotlib.pyplot as plt
import numpy as np

import betahat as bh

rng = np.random.default_rng(1)
plt.rc("axes", titlesize=11, titleweight="bold")
plt.rc("axes.spines", top=False, right=False)


def likelihood():
    """Least squares is maximum likelihood. With Gaussian noise the log-likelihood is
    -n/2 (1 + log(2 pi RSS / n)), so it peaks where the squared residuals are least.
    """
    x = np.linspace(0, 10, 25)
    data = {"x": x, "y": 1 + 0.5 * x + rng.normal(size=25)}
    model = bh.fit("y ~ x", data)
    left, right = panels(2)
    model.plot("fit", data, ax=left)
    left.set_title("The line with the least squared residuals")
    left.vlines(x, data["y"], model.predict(data), color="grey", linewidth=0.8)

    slopes = model.coef_[0] + np.linspace(-0.3, 0.3, 101)
    variances = np.var(data["y"] - slopes[:, None] * x, axis=1)  # RSS / n, at the best intercept
    right.plot(slopes, -25 / 2 * (1 + np.log(2 * np.pi * variances)))
    right.plot(model.coef_[0], model.statistics()["log_likelihood"], "o", label="least squares")
    right.set(xlabel="slope", ylabel="log-likelihood", title="The likelihood of each slope")
    right.legend()


def penalties():
    """Ridge against lasso. Each takes the best fit that its constraint allows: the point where
    the contours of the error first touch the shape. The l1 diamond has corners, so the lasso
    sets coefficients to exactly 0, as best subset (l0) does; the l2 disc only shrinks them.
    """
    x = rng.normal(size=(60, 2)) @ [[1, 0.4], [0, 0.9]]
    y = x @ [0.45, 1.6] + rng.normal(size=60) / 2
    best = bh.LeastSquares().fit(x, y).coef_
    grid = np.stack(np.meshgrid(*[np.linspace(-1.3, 2.5, 250)] * 2), axis=-1)

    def excess(b):
        """The mean squared error, less that of least squares."""
        return np.einsum("...i,ij,...j", b - best, np.cov(x.T, bias=True), b - best)

    models = {
        "Best subset (l0)": bh.BestSubset(size=1),
        "Lasso (l1)": bh.Lasso(penalty=0.95, standardize=False),
        "Ridge (l2)": bh.Ridge(penalty=1, standardize=False),
    }
    for norm, (ax, (title, model)) in enumerate(zip(panels(3), models.items())):
        b = model.fit(x, y).coef_
        if norm:
            size = np.linalg.norm(grid, norm, axis=-1)
            ax.contourf(*grid.T.mT, size, [0, np.linalg.norm(b, norm)], colors="C0", alpha=0.3)
        else:  # one coefficient may be anything, if the other is 0
            ax.plot([-1.3, 2.5, np.nan, 0, 0], [0, 0, np.nan, -1.3, 2.5], lw=5, alpha=0.3)
        levels = excess(b) * np.array([0.25, 1, 2.25])
        ax.contour(*grid.T.mT, excess(grid), levels, colors="grey", linewidths=0.8)
        ax.plot(*best, "k+", label="least squares")
        ax.plot(*b, "o", color="C1", label=f"({b[0]:.2f}, {b[1]:.2f})")
        ax.set(title=title, xlabel="first coefficient", ylabel="second coefficient", aspect="equal")
        ax.legend(loc="lower right")


def order():
    """Choosing a polynomial's order. A line misses the wave, and degree 12 chases the noise.
    Cross-validation picks a degree between them, by the error on rows that were held out.
    """
    data = wave(30)
    for ax, degree in zip(panels(3, sharey=True), (1, "auto", 12)):
        model = bh.fit(f"y ~ poly(x, {degree})", data)
        draw(ax, model, data, model.formula_ + " (chosen)" * (degree == "auto"))
    ax.set_ylim(-2.5, 2.5)


def bias():
    """Bias against variance. A richer model is wrong by less on average, but changes more from
    one sample to the next. Test error is the two together, plus the noise; training error
    only ever falls.
    """
    left, right = panels(2)
    grid = {"x": np.linspace(0.05, 0.95, 100)}
    for degree, color in ((1, "C0"), (9, "C1")):
        fits = [bh.fit(f"y ~ poly(x, {degree})", wave(40)).predict(grid) for _ in range(15)]
        lines = left.plot(grid["x"], np.transpose(fits), color=color, linewidth=0.7, alpha=0.5)
        lines[0].set_label(f"degree {degree}")
    left.plot(grid["x"], np.sin(2 * np.pi * grid["x"]), "k--", label="truth")
    left.set(title="Fits to 15 samples", xlabel="x", ylabel="y", ylim=(-1.8, 1.8))
    left.legend()
    degrees = {"degree": range(1, 13)}
    bh.curve("y ~ poly(x, degree)", wave(40), over=degrees, truth="truth").plot(ax=right)


def bases():
    """Three bases. Polynomials and Fourier terms spread a jump over the whole range. Wavelets
    are local, so a lasso needs only a few of them to follow it.
    """
    x = np.sort(rng.random(400))
    data = {"x": x, "y": 1.0 * (x > 0.3) - 1.6 * (x > 0.55) + (x > 0.8) + rng.normal(size=400) / 6}
    terms = {"poly(x, 12)": None, "fourier(x, 6)": None, "wavelet(x, 6)": bh.Lasso()}
    for ax, (term, model) in zip(panels(3, sharey=True), terms.items()):
        draw(ax, bh.fit(f"y ~ {term}", data, model), data, term)


def descent():
    """Gradient descent against online learning. Descent reads every row for each step, and goes
    on to the exact optimum. An online model takes a step for each row, and is close after one pass.
    """
    x = rng.normal(size=(2000, 5)) + rng.normal(size=(2000, 1))
    y = x @ [1, -2, 0.5, 0, 1] + rng.normal(size=2000)
    left, right = panels(2)
    bh.LeastSquares(solver="gradient").fit(x, y).plot("convergence", ax=left)
    bh.OnlineLinear().fit(x, y).plot("running_error", ax=right)
    right.axhline(bh.LeastSquares().fit(x, y).statistics()["noise_variance_ml"], color="C1")
    left.set_title("Gradient descent")
    right.set_title("Online learning (orange: the optimum)")


def boundaries():
    """Logistic boundaries. The log odds are linear in the terms, so plain inputs give a straight
    boundary and squares a curved one. With more classes, each pair has its own.
    """
    a, b = rng.normal(size=(2, 300))
    noise = rng.logistic(size=(3, 300))
    data = {
        "a": a,
        "b": b,
        "side": np.where(3 * (a + b) > noise[0], "above", "below"),
        "ring": np.where(3 * (a**2 + b**2 - 1.4) > noise[1], "outside", "inside"),
        "sector": np.array(["east", "west", "north"])[(noise + 3 * np.array([a, -a, b])).argmax(0)],
    }
    formulas = "side ~ a + b", "ring ~ poly(a, b, degree=2)", "sector ~ a + b"
    for ax, formula in zip(panels(3), formulas):
        bh.fit(formula, data).plot("boundary", data, ax=ax)
        ax.set_title(formula)


def wave(n):
    x = (np.arange(n) + rng.random(n)) / n
    truth = np.sin(2 * np.pi * x)
    return {"x": x, "truth": truth, "y": truth + 0.3 * rng.normal(size=n)}


def panels(count, **options):
    return plt.subplots(1, count, figsize=(4.8 * count, 4.2), layout="constrained", **options)[1]


def draw(ax, model, data, title):
    model.plot("fit", data, ax=ax)
    ax.set_title(title)


for number, idea in enumerate((likelihood, penalties, order, bias, bases, descent, boundaries), 1):
    idea()
    plt.savefig(name := f"{number}-{idea.__name__}.png", dpi=100)
    plt.close()
    print(f"{name}\n{inspect.getdoc(idea)}\n")
