"""The report, and the summary in a notebook."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import numpy as np
import pytest

import betahat as bh
from betahat.models.viewing import ModelView
from betahat.report import findings

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=stolen onerror=alert(2)>'
RESPONSE = "</title>{{7*7}}<b>价格"
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --enable-logging=stderr --dump-dom"""

# Frames the report at two widths, and writes down what the browser made of it.
INSPECTOR = """<!doctype html><link rel="icon" href="data:,"><pre id="found"></pre>
<iframe src="page.html" width="1200" height="800"></iframe>
<iframe src="page.html" width="360" height="800"></iframe>
<script>
const pages = () => [frames[0].document, frames[1].document];
onload = () => found.textContent = JSON.stringify(pages().map(page => ({
  text: page.body.innerText,
  tags: [...new Set([...page.querySelectorAll("*")].map(element => element.localName))],
  handlers: page.querySelectorAll("[onerror]").length,
  widths: [...page.images].map(image => image.naturalWidth && image.width),
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
})));
</script>"""


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    rng = np.random.default_rng(0)
    data = {SCRIPT: rng.normal(size=60), IMAGE: ["<i>a", "b\u202e&amp;", "w" * 200] * 20}
    data[RESPONSE] = data[SCRIPT] + rng.normal(size=60)
    model = bh.fit(f"`{RESPONSE}` ~ `{SCRIPT}` + `{IMAGE}`", data)
    path = tmp_path_factory.mktemp("report") / "page.html"
    model.report(path, data)
    return model, path


@pytest.fixture
def server(hostile):
    """Serves the report's folder on the loopback address, and lists what it is asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    handler = partial(Handler, directory=hostile[1].parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_a_browser_shows_it_with_no_request_no_error_and_names_as_text(hostile, server, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    address, asked = server
    hostile[1].with_name("inspector.html").write_text(INSPECTOR)
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    ended = subprocess.run(
        [browser, *flags, f"--user-data-dir={tmp_path}", f"{address}/inspector.html"],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    assert set(asked) == {"/inspector.html", "/page.html"}
    # The page's policy refuses every other address, and a refusal is logged as a script error is.
    assert "CONSOLE" not in ended.stderr
    found = re.search(r'<pre id="found">(.*?)</pre>', ended.stdout, re.DOTALL)[1]
    for page in json.loads(html.unescape(found)):
        assert all(name in page["text"] for name in (SCRIPT, IMAGE, RESPONSE, r"b\u202e&amp;"))
        assert not {"script", "b", "i"} & set(page["tags"])
        assert (page["handlers"], page["overflow"]) == (0, 0)
        assert len(page["widths"]) == 6
        assert min(page["widths"]) > 300


def test_every_source_is_inside_the_page_and_names_stay_text_in_its_pictures(hostile):
    page = hostile[1].read_text(encoding="utf-8")
    sources = re.findall(r'\b(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:") for source in sources)
    assert "url(" not in page
    picture = ElementTree.fromstring(base64.b64decode(sources[1].partition(",")[2]))
    assert {SCRIPT, RESPONSE} <= {element.text for element in picture.iter()}


def test_a_summary_in_a_notebook_has_its_table_and_names_as_text(hostile):
    summary = hostile[0].summary()
    tree = ElementTree.fromstring(summary._repr_html_().replace("<br>", "<br/>"))
    assert [cell.text for cell in tree.iter("th")] == list(summary.table[0])
    assert SCRIPT in [cell.text for cell in tree.iter("td")]


def test_findings_give_the_size_and_shape_of_each_effect():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 101)
    data = {
        "x": x,
        "z": rng.permutation(x),
        "idle": rng.random(101),
        "g": rng.choice(["a", "b"], 101),
    }
    data["y"] = 100 - 3 * x + (data["z"] - 5.4) ** 2 + 7 * (data["g"] == "b")
    data["y"] += rng.normal(size=101) / 1000
    view = ModelView(bh.fit("y ~ x + poly(z, 2) + g + idle", data), data)
    # The others are held at x = 5, z = 5 and g = "b".
    assert findings.effects(view) == [
        "As x goes from 1 to 9, predicted y falls from 104.2 to 80.2.",
        "As z goes from 1 to 9, predicted y both rises and falls: it is lowest near 5.4 (92.0) "
        "and highest near 1 (111.4).",
        "By g, predicted y runs from 85.16 for a to 92.16 for b.",
    ]
    assert findings.evidence(view).endswith("Any link with idle could be chance.")
    assert "over 99.9% of the variation in y" in findings.verdict(view)


def test_findings_cover_every_common_level_and_rank_by_the_spread_over_the_rows():
    rng = np.random.default_rng(0)
    level = np.r_[np.repeat(np.arange(20), 20 + np.arange(20)), 99]  # the lowest is the rarest
    odd, x = np.r_[2, np.arange(len(level) - 1) % 2], rng.normal(size=len(level))
    data = {"f": level.astype(str), "odd": odd.astype(str), "x": x}
    data["y"] = level + np.array([0, 1, 150])[odd] + 2 * x + rng.normal(size=len(x)) / 1e3
    first, second, third = findings.effects(ModelView(bh.fit("y ~ odd + x + f", data), data))
    assert re.fullmatch(r"By f, .* for 0 to .* for 19\. That leaves aside 1 rare level\.", first)
    assert second.startswith("As x goes")
    assert re.match(r"By odd, .* for 0 to .* for 1\.", third)


@pytest.mark.parametrize("classes", [False, True])
def test_inputs_that_move_together_get_no_finding(classes, tmp_path):
    shared, gap, z, noise = np.random.default_rng(0).normal(size=(4, 400))
    y = gap + z + noise
    data = {"a": shared, "b": shared + gap / 100, "z": z, "y": y > 0 if classes else y}
    data |= {"v": noise + shared[::-1], "w": noise + gap[::-1]}
    view = ModelView(model := bh.fit("y ~ a + b + z + v + w", data), data)
    assert {sentence.split()[1] for sentence in findings.effects(view)} == {"z", "v", "w"}
    assert re.search("can't be read one at a time: .* [ab] and [ab] each", findings.caution(view))
    model.report(tmp_path / "page.html", data)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert ("move together" in page, "<h3>z<" in page, "<h3>a<" in page) == (True, True, False)
    assert not findings.caution(ModelView(bh.fit("y ~ a + z", data), data))


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_an_input_with_an_exact_copy_gets_no_finding():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 100))
    data = {"x": x, "copy": 2 * x, "z": z, "y": x + z + noise}
    (only,) = findings.effects(ModelView(bh.fit("y ~ x + copy + z", data), data))
    assert only.startswith("As z goes")


def test_a_long_table_is_folded_and_whole(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 41))
    bh.LeastSquares().fit(x[:, 1:], x[:, 0]).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert [part.count("<tr>") for part in page.split("<details>")] == [1 + 24, 1 + 41]
    assert "rows=None" not in page


def test_a_verdict_on_classes_sets_accuracy_beside_the_commonest_class(penguins):
    model = bh.fit("species ~ bill_length_mm", penguins)
    verdict = findings.verdict(ModelView(model, penguins))
    assert f"{model.score(penguins):.1%}" in verdict
    assert f"“Adelie” would be right for {151 / 342:.1%}" in verdict


def test_a_failed_report_leaves_the_old_one(penguins, tmp_path):
    model, path = bh.fit("body_mass_g ~ species", penguins), tmp_path / "page.html"
    model.report(path)
    before = path.read_bytes()
    with pytest.raises(bh.BetahatError, match="no column 'species'"):
        model.report(path, {"body_mass_g": [1.0]})
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
