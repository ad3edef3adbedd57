"""The docs' examples run as written. Blocks marked `console` or `py` need a Hub, a server or a cluster."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "model_card/README.md"]


@pytest.mark.parametrize(
    "page", ["cutting", "answer-first", "auditing", "diagnostics", "experiments", "teachers", "cleaning", "model"]
)
@pytest.mark.slow
def test_the_examples_run(hcc, tmp_path, page):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8"), re.S)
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
