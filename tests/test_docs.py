"""The docs' examples run as written. Blocks marked `console` or `py` need a Hub, a server or a cluster."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RUNS = re.compile(r"```(python|sh)\n(.*?)```", re.S)
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, ROOT / "model_card/README.md"]


@pytest.mark.parametrize("page", [page.stem for page in MANUAL if RUNS.search(page.read_text("utf-8"))])
@pytest.mark.slow
def test_the_examples_run(hcc, tmp_path, page):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    blocks = RUNS.findall((ROOT / f"docs/{page}.md").read_text("utf-8"))
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        else:
            assert all(hcc(*shlex.split(line)[1:]) for line in code.splitlines())
    assert blocks


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
