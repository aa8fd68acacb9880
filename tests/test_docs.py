"""Checks the manual's examples and links."""

import re
import subprocess
import sys

import pytest

from tests.support.command import run_planetree
from tests.support.server_requests import request_label
from tests.support.shared import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *DOCS_DIRECTORY.glob("*.md")])


def extract_python_code(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def extract_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_python_code(page)], ids=lambda page: page.name
)
def test_python_examples_run_in_empty_directory(page, tmp_path):
    (tmp_path / "example.py").write_text(extract_python_code(page), "utf-8")
    result = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), relative_path
        assert not anchor or anchor in extract_anchors(target), f"{relative_path}#{anchor}"


def test_readme_links_to_every_page():
    readme = (REPOSITORY_ROOT / "README.md").read_text("utf-8")
    page_names = [page.name for page in DOCS_DIRECTORY.glob("*.md")]
    assert [name for name in page_names if f"docs/{name}" not in readme] == []


def test_first_steps_commands_run_verbatim(tmp_path, start_server):
    text = (DOCS_DIRECTORY / "first-steps.md").read_text("utf-8")
    (tmp_path / "hand.csv").write_text(re.search(r"```csv\n(.*?)```", text, re.S)[1])
    for line in re.search(r"```console\n(.*?)```", text, re.S)[1].splitlines():
        run_planetree(*line.split()[1:], cwd=tmp_path)
    assert {"hand.png", "hand.wav"} < {path.name for path in tmp_path.iterdir()}
    client = start_server(tmp_path / "hand.ptree").create_client()
    assert request_label(client, "hand", 0.9, 0.2) == "point"
