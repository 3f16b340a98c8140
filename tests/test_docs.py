"""Every Python block and every `betahat` command in the manual runs, a page at a time."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|\| *)betahat ")


def program_of(page):
    """The blocks in order as one script, so that commands and code can share files."""
    steps = []
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            steps.append(text)
            continue
        for line in filter(COMMAND.search, text.replace("\\\n", " ").splitlines()):
            steps.append(f"__import__('subprocess').run({line!r}, shell=True, check=True)\n")
    return "".join(steps)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program_of(page)], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ended = subprocess.run(
        [sys.executable, "-c", program_of(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
