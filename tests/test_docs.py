"""The docs' examples print what they show, their links lead somewhere, and the site builds."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOWNLOADS = {
    "counting.md": "timm/resnet18.a1_in1k",
    "detection.md": "facebook/detr-resnet-50",
    "images.md": "timm/resnet18.a1_in1k",
    "speech.md": "openai/whisper-tiny",
}
REFERENCE = {
    "gtta": "reference.html",
    "gtta.views": "reference-views.html",
    "gtta.plugins": "reference-plugins.html",
}
NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"


def examples(page):
    """Each block's language and code, and the `text` block under it, which is what it prints.

    Blocks marked `py` or `sh` stand for the reader's own model or files, and do not run.
    """
    block = r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(block, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def check_output(printed, shown):
    """Words must match, and numbers roughly, since machines differ. A last "..." hides the rest."""

    def tokens(text):
        found = re.findall(rf"({NUMBER})|([^\W\d]+)", text)
        return [word or float(number.replace(",", "")) for number, word in found]

    expected, actual = tokens(shown), tokens(printed)
    if shown.endswith("\n...\n"):
        actual = actual[: len(expected)]
    roughly = [x if isinstance(x, str) else pytest.approx(x, rel=0.35, abs=0.1) for x in expected]
    assert actual == roughly, f"It printed:\n{printed}"


def case(page):
    marks = [pytest.mark.downloads(DOWNLOADS[page.name])] if page.name in DOWNLOADS else []
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_print_what_they_show(page, cli, capfd):
    shutil.copy(ROOT / "tests/speech/recordings/1-1.ogg", "talk.ogg")
    names = {}
    for language, code, shown in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            check_output(capfd.readouterr().out, shown)
            continue
        for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", code, re.MULTILINE):
            program, *arguments = shlex.split(command)
            assert program == "gtta"
            check_output(cli(*arguments), output)


@pytest.mark.parametrize("printed", ["TTA hurts: -20%", "TTA helps: +20%", "TTA helps: -2%", "TTA"])
def test_other_output_is_noticed(printed):
    check_output("TTA helps: -22%", "TTA helps: -20%\n")
    with pytest.raises(AssertionError):
        check_output(printed, "TTA helps: -20%\n")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_site_builds_with_a_searchable_reference_and_needs_no_other_host(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr

    index = json.loads((tmp_path / "search/search_index.json").read_text("utf-8"))
    entries = {entry["location"]: entry["text"] for entry in index["docs"]}
    for module, file in REFERENCE.items():
        for name in import_module(module).__all__:
            if f"{module}.{name}" not in REFERENCE:
                assert entries[f"{file}#{module}.{name}"]
    for word in ("Parameters", "groups", "max_passes", "sample_weight"):
        assert word in entries["reference.html#gtta.GTTA.tune"]
    assert "Test-time augmentation (TTA)" in entries["index.html"]
    everything = " ".join(" ".join(entries.values()).lower().split())
    for term in ("tabular data", "domain shift", "knowledge distillation", "prediction interval"):
        assert term in everything

    for page in tmp_path.glob("*.html"):
        for tag in BeautifulSoup(page.read_text("utf-8"), "html.parser").select("[src], link"):
            assert "//" not in (tag.get("src") or tag["href"]), page.name
    for style in tmp_path.rglob("*.css"):
        assert not re.search(r"""(url\(|@import)\s*["']?(https?:)?//""", style.read_text("utf-8"))
