"""The HTML report, as text and in a real browser."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import matplotlib
import pytest
from scipy import stats

import objbayes as ob
from objbayes.api.sharing.wording import methods_paragraph
from objbayes.output.page import latex_text

TRICKY = '</title><script>document.title="run"</script><img src=x> $\\bad{ & 50%'
SECTIONS = [
    "Answer",
    "Pictures",
    "The prior, and why it was chosen",
    "Sensitivity to other priors",
    "Coverage on this design",
    "Methods",
]
PROBE = """<iframe src="report.html" width="420" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    title: page.title,
    heading: page.querySelector('h1').textContent,
    scripts: page.scripts.length,
    images: [...page.images].map(image => image.naturalWidth),
    requests: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture(scope="module")
def report(bearings, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return bearings.report(path, "quantile(0.1)", title=TRICKY, replicates=300)


def test_the_answer_comes_first_and_nothing_is_missing(report, bearings):
    text = report.read_text(encoding="utf-8")
    assert re.findall("<h2>(.*?)</h2>", text) == SECTIONS
    assert "lies between {:.2f} and {:.2f}".format(*bearings["quantile(0.1)"].interval()) in text
    assert "left out" not in text
    measured = bearings.coverage("quantile(0.1)", replicates=300, rng=0)["auto"].coverage
    assert f"had coverage {100 * measured:.1f}%" in text
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="(.*?)"', text))


def test_a_hierarchical_report_keeps_labels_as_text(tmp_path):
    meta = ob.hierarchical([1, 2, 4, 3], se=[1, 1, 1, 2], labels=[TRICKY, "b", "c", "d"])
    page = meta.report(tmp_path / "meta.html", ["tau", "theta[0]"], replicates=50)
    text = page.read_text(encoding="utf-8")
    assert re.findall("<h2>(.*?)</h2>", text) == SECTIONS
    assert 'alt="The forest plot"' in text
    assert "had coverage" in text
    assert "<script" not in text
    assert TRICKY in unescape(text)


def test_reports_from_several_threads_are_those_of_one(tmp_path):
    def write(name):
        fit = ob.fit("poisson", [3, 5])
        return fit.report(tmp_path / name, kind="upper", replicates=0).read_text(encoding="utf-8")

    settings = dict(matplotlib.rcParams)
    with ThreadPoolExecutor(3) as pool:
        (page,) = set(pool.map(write, "abc")) | {write("alone")}
    assert f"rate lies below {stats.gamma.ppf(0.95, 8.5) / 2:.3f}" in page
    assert dict(matplotlib.rcParams) == settings


def test_the_methods_say_whether_variances_were_known():
    def methods(**options):
        meta = ob.hierarchical([1, 2, 4, 3], se=[1, 1, 1, 2], df=[5] * 4, **options)
        return methods_paragraph(meta, [meta["mu"]], 0.95, "equal-tailed", {})

    assert "unknown variances" in methods()
    assert "taken as known" in methods(plug_in=True)


def test_latex_text_is_escaped():
    assert latex_text(r"a_b 5% \input{x} ^^") == (
        r"a\_b 5\% \textbackslash{}input\{x\} \textasciicircum{}\textasciicircum{}"
    )


def test_in_a_browser(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH.")
    (probe := report.with_name("probe.html")).write_text(PROBE)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path}", "--dump-dom"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    done = subprocess.run(
        [browser, *flags, probe.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    seen = json.loads(unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
    assert seen["title"] == seen["heading"] == TRICKY
    assert seen["scripts"] == seen["requests"] == seen["overflow"] == 0
    assert len(seen["images"]) == 6
    assert all(seen["images"])
