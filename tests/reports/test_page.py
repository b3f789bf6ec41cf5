"""The HTML page, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.profiling import models
from tests.reports.test_files import ODD_NAMES, SHOWN_NAMES, written

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # Chromium does not start as root with its sandbox on.
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# Shows the page in a frame, uses it as a reader would, and reports what it saw.
DRIVER = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<iframe width="1280" height="900" srcdoc="PAGE" onload="drive(this.contentDocument)"></iframe>
"""
DRIVE = """<script>
function drive(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const names = () => all("#layers td.layer small").filter((n) => n.offsetParent).map((n) => n.textContent);
  const sortedBy = (heading) => {
    all("#layers th").find((cell) => cell.textContent === heading).click();
    return names();
  };
  const seen = { title: page.title, scripts: page.scripts.length, names: names() };
  seen.byMacs = [sortedBy("MACs"), sortedBy("MACs")];
  seen.byOrder = sortedBy("#");
  seen.bars = all("[aria-label^=Timeline] path").map((bar) => bar.getBoundingClientRect().width);
  seen.dots = all("[aria-label=Roofline] circle").map((dot) => dot.getBoundingClientRect().width);
  page.getElementById("filter").value = "depthwise";
  page.getElementById("filter").dispatchEvent(new Event("input"));
  seen.filtered = names();
  document.getElementById("seen").textContent = JSON.stringify(seen);
}
</script>"""
OPEN_TREE = """<script>
function drive(page) {
  const lines = [...page.querySelectorAll(".tree .line > :first-child")];
  const shown = () => lines.filter((line) => line.checkVisibility());
  const open = (name) => shown().find((line) => line.textContent === name).click();
  const seen = { rows: page.querySelectorAll("#layers tbody tr").length };
  seen.closed = shown().map((line) => line.textContent);
  open("self_attn");
  seen.opened = shown().map((line) => line.textContent);
  open("q_proj");
  const links = shown().map((line) => line.querySelector("a")).filter(Boolean);
  const target = page.querySelector(links[7].getAttribute("href"));
  seen.links = [links.length, target.querySelector("td.layer small").textContent];
  document.getElementById("seen").textContent = JSON.stringify(seen);
}
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    model = models.saved(tmp_path_factory.mktemp("page"), models.convolutional(ODD_NAMES), "<b>.tflite")
    return written(model, "p.html")[0]


@pytest.fixture(scope="module")
def seen(page, tmp_path_factory):
    return driven(page, DRIVE, tmp_path_factory.mktemp("browser"))


def driven(page, script, folder):
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    driver = folder / "driver.html"
    driver.write_text(script + DRIVER.replace("PAGE", html.escape(page)), encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'user'}", "--dump-dom", driver.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.DOTALL)[1]))


def test_the_page_needs_no_other_file(page):
    assert not re.search(r'\bsrc=|href="[^#]|url\(|@import|https?:', page)


def test_names_are_shown_and_never_run(seen):
    assert seen["names"] == SHOWN_NAMES
    assert (seen["title"], seen["scripts"]) == ("Profile of <b>.tflite", 1)


def test_a_click_sorts_by_value_and_a_second_reverses(seen):
    conv, depthwise, _, _, dense = SHOWN_NAMES
    assert seen["byMacs"][0][:3] == [conv, dense, depthwise]
    assert seen["byMacs"][1][-3:] == [depthwise, dense, conv]
    assert seen["byOrder"] == SHOWN_NAMES


def test_the_filter_hides_other_layers(seen):
    assert seen["filtered"] == [SHOWN_NAMES[1]]


def test_every_layer_has_a_bar_and_those_with_macs_a_dot(seen):
    assert (len(seen["bars"]), len(seen["dots"])) == (5, 3)
    assert min(seen["bars"] + seen["dots"]) > 0


def test_a_thousand_rows_are_a_tree_that_opens_by_module(tmp_path):
    (page,) = written(models.saved(tmp_path, models.transformer(200)), "p.html")
    seen = driven(page, OPEN_TREE, tmp_path)
    assert seen["rows"] == 1000
    assert seen["closed"] == ["Module", "layers.* x200", "input_layernorm", "self_attn", "ADD"]
    assert seen["opened"][3:6] == ["self_attn", "q_proj", "o_proj"]
    assert seen["links"] == [200, "layers.7.self_attn.q_proj"]
