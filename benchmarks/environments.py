"""The peers' Python environments. Their requirements conflict, so each has its own."""

import platform
import re
import shutil
import subprocess
import sys
from datetime import date
from functools import cache
from pathlib import Path

from benchmarks.contest import CORES

FOLDER = Path(__file__).parent / ".envs"
REQUIREMENTS = {
    "sklearn": ["scikit-learn", "statsmodels", "pandas", "pyarrow", "river"],
    "sklearnex": ["scikit-learn-intelex"],
    "glum": ["glum", "pyarrow"],
    "pyfixest": ["pyfixest", "pyarrow"],
    "adelie": ["adelie", "numpy<2"],
    "skglm": ["skglm"],
    "tinygp": ["tinygp", "jax"],
    "gpy": ["GPy", "matplotlib"],
    "gpboost": ["gpboost"],
    "dask-ml": ["dask-ml", "dask[array,distributed]"],
}
OWN_PACKAGES = ["betahat", "numpy", "scipy", "numba", "polars"]
R_PACKAGES = ["glmnet", "leaps"]


@cache
def python(name: str) -> Path | None:
    """The environment's interpreter, installed on first use; None if that fails."""
    if name == "betahat":
        return Path(sys.executable)
    folder, requirements = FOLDER / name, [*REQUIREMENTS[name], "scipy", "threadpoolctl"]
    interpreter, receipt = folder / "bin" / "python", folder / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != requirements:
        print(f"Installing {' '.join(requirements)}", file=sys.stderr)
        create = [sys.executable, "-m", "venv", "--clear", folder]
        install = [interpreter, "-m", "pip", "install", "--quiet", *requirements]
        if any(subprocess.run(step, stdout=sys.stderr).returncode for step in (create, install)):
            return None
        receipt.write_text(" ".join(requirements))
    return interpreter


def describe(names: list[str]) -> str:
    """The day, the hardware, and the versions in these environments."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = dict.fromkeys(version for name in names for version in _versions(name))
    return (
        f"Measured on {date.today()} on {CORES} cores of {model[1] if model else 'a processor'} "
        f"({platform.machine()}), with Python {platform.python_version()}, {', '.join(versions)}."
    )


def _versions(name: str) -> list[str]:
    if name == "R":
        program = shutil.which("Rscript")
        script = "for (p in commandArgs(TRUE)) try(writeLines(paste(p, packageVersion(p))))"
        arguments = ["-e", script, *R_PACKAGES]
    else:
        program = python(name)
        script = (
            "import sys, importlib.metadata as m\nfor p in sys.argv[1:]: print(p, m.version(p))"
        )
        packages = [p for p in REQUIREMENTS.get(name, OWN_PACKAGES) if "<" not in p]  # not the pins
        arguments = ["-c", script, *(package.split("[")[0] for package in packages)]
    if not program:
        return []
    return subprocess.run([program, *arguments], capture_output=True, text=True).stdout.splitlines()
