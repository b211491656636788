import json
import os
import pickle
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from media import counter, discs
from pictures import as_bytes, classifier, segmenter, with_marks, with_masks
from PIL import Image
from sklearn.tree import DecisionTreeClassifier

from gtta import GTTA, Classification, views

HOSTILE = "<img src=x onerror=\"document.title='run'\"> $\\nope{$ {{ 7 * 7 }}"


def headings(report):
    return [tag.text for tag in BeautifulSoup(report.to_html(), "html.parser").select("h3")]


@pytest.fixture(scope="module")
def report(regression, tree):
    return GTTA(tree).fit(regression[0][0]).tune(*regression[1]).evaluate(*regression[2])


def test_it_opens_with_the_verdict_and_the_cost(report, tmp_path):
    report.to_html(tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_bytes(), "html.parser")
    opening = page.body.text.partition("Scores")[0]
    assert page.h1.text == "Use TTA"
    assert str(report.change) in opening
    for fact in (
        "Passes for one input",
        "Median latency",
        "At worst",
        "data like these 400 inputs",
    ):
        assert fact in opening
    assert {tag["src"][:11] for tag in page.select("[src], [href]")} == {"data:image/"}
    assert (
        unescape(re.search('srcdoc="(.*)"', report._repr_html_(), re.DOTALL)[1]) == report.to_html()
    )


def test_each_plot_stands_alone_and_shows_the_reports_figures(report):
    assert report.plots == [
        "passes",
        "spread",
        "calibration",
        "sigma",
        "sweeps",
        "changes",
        "views",
    ]
    figure = report.plot("passes")
    assert isinstance(figure, Figure)
    plain, tta = (line.get_ydata()[-1] for line in figure.axes[0].lines)
    assert [plain, tta] == pytest.approx([report.change.before, report.change.after])
    total, bias, variance = (np.array(x.get_ydata()) for x in report.plot("sigma").axes[0].lines)
    assert (bias[0], variance[0]) == (1, 0)
    assert total == pytest.approx(bias + variance)
    assert bias.min() < 0.8
    with pytest.raises(ValueError, match="'passes'"):
        report.plot("objects")


def test_a_pickled_report_holds_no_inputs(report, regression):
    report.to_html()
    assert regression[2][0][0].tobytes() not in (saved := pickle.dumps(report))
    assert "Use TTA" in pickle.loads(saved).to_html()


def test_a_loss_and_a_missing_measurement_are_stated(regression, tree):
    tta = GTTA(tree, views=views.Feature(5, n=1)).fit(regression[0][0])
    assert "<h1>The gain was not measured" in tta.report_.to_html()
    assert "<h1>Do not use this plan" in tta.evaluate(*regression[2]).to_html()
    assert "The views" in headings(GTTA(tree).tune(regression[1][0]).report_)


def test_each_task_gets_the_plots_that_fit(classification):
    own = [views.Flip(), views.Shift()]
    (X, y), _, test = classification
    tables = (
        GTTA(DecisionTreeClassifier().fit(X, y.astype(str)))
        .fit(X)
        .evaluate(test[0], test[1].astype(str))
    )
    X, y = with_masks(6, 1)
    masks = GTTA(segmenter(), "segmentation", views=own).fit(X).evaluate(X, y)
    for report in (tables, masks):
        assert {"Precision and recall", "What TTA fixed and broke", "The views"} <= set(
            headings(report)
        )
    colours = masks.plot("changes").axes[0].images[0].get_array().reshape(-1, 3)
    assert [0x1F, 0x66, 0xC2] in np.rint(255 * colours).tolist()
    assert "What was found" in headings(GTTA(counter(), budget=2).evaluate(*discs(5, 1)))


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("report"), with_marks(30, 1)
    files = [folder / f"{number} {HOSTILE}.png" for number in range(len(X))]
    for image, file in zip(X, files, strict=True):
        Image.fromarray(as_bytes(image)).save(file)
    classes = np.array([HOSTILE, "</td><script>document.title='run'</script>"])
    tta = GTTA(
        classifier(), Classification(classes=classes), views=[views.Shift(5, 5), views.Turn()]
    )
    tta.fit(files).evaluate(files, classes[y]).to_html(folder / "page.html")
    return folder / "page.html"


def test_names_and_labels_stay_text(hostile_page):
    page = BeautifulSoup(hostile_page.read_bytes(), "html.parser")
    assert not page.select("script, [onerror]")
    assert f"{HOSTILE}.png" in page.select("table")[1].text


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_it_fits_a_desktop_and_a_phone(hostile_page, tmp_path):
    frames = "".join(
        f'<iframe width={width} src="{hostile_page.as_uri()}"></iframe>' for width in (1280, 360)
    )
    measure = """
        const facts = ({contentDocument: page}) =>
            [page.title, page.documentElement.scrollWidth, [...page.images].map(x => x.width)];
        const frames = [...document.querySelectorAll("iframe")];
        document.body.textContent = JSON.stringify(frames.map(facts));
    """
    (tmp_path / "both.html").write_text(
        f"<body>{frames}<script>onload = () => {{{measure}}}</script>"
    )
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    ).split()
    flags += [f"user-data-dir={tmp_path / 'profile'}", "host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), (tmp_path / "both.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(BeautifulSoup(shown, "html.parser").body.text)
    for (title, width, pictures), most in zip(found, (1280, 360), strict=True):
        assert title.startswith("gtta: ")
        assert width <= most
        assert len(pictures) > 5
        assert min(pictures) > 250


def test_the_commands_write_one(cli, regression, tree):
    import joblib
    import pandas as pd

    joblib.dump(tree, "tree.joblib")
    pd.DataFrame(regression[1][0]).assign(y=regression[1][1]).to_csv("in.csv", index=False)
    shared = "in.csv", "-m", "tree.joblib", "--target", "y", "--report"
    assert "also an input" in cli("tune", *shared, "in.csv", code=1)
    assert "both name" in cli("tune", *shared, "plan.gtta", code=1)
    cli("tune", *shared, "tune.html")
    cli("evaluate", *shared, "evaluate.html", "--plan", "plan.gtta")
    assert "flatters" in Path("tune.html").read_text("utf-8")
    assert "not a fair test" in Path("evaluate.html").read_text("utf-8")
