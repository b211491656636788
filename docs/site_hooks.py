"""MkDocs hooks that make the README the site's home page."""

import re
from pathlib import Path

from mkdocs.structure.files import File

README = Path(__file__).parents[1] / "README.md"


def on_files(files, config):
    # As seen from docs/, where the other pages are.
    text = re.sub(r"\]\((?!#|\w+:)", "](../", README.read_text("utf-8"))
    files.append(File.generated(config, "index.md", content=text.replace("](../docs/", "](")))
    return files


def on_page_markdown(markdown, **_):
    """The site holds no other file of the repository, so a link to one becomes its text."""
    return re.sub(r"\[([^]]+)\]\(\.\./[^)]*\)", r"\1", markdown.replace("../README.md", "index.md"))
