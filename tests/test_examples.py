"""Every example runs in an empty folder, and writes the files that its docstring promises."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, tmp_path):
    ended = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert ended.returncode == 0, ended.stderr
    assert "Warning" not in ended.stderr
    docstring = ast.get_docstring(ast.parse(script.read_text(encoding="utf-8")))
    promised = set(re.findall(r"[\w-]+\.(?:png|html)", docstring))
    assert promised and promised <= {path.name for path in tmp_path.iterdir()}
    assert script.name in (EXAMPLES / "README.md").read_text(encoding="utf-8")
