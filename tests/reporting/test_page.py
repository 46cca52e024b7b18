"""The page in a real browser."""

import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from kferry.pipeline import train
from kferry.reporting import render_report
from tests.conftest import PENGUINS
from tests.reporting.measuring.tables import plain_model, summary_of

TABS = ["Overview", "Center Points", "Cluster Profiles", "Spread", "Training Runs", "Scatter", "Handoff"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "these tests need Chromium on PATH: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails on any console error, script error, dialog or request."""
    context, faults = browser.new_context(offline=True), []
    page, path = context.new_page(), tmp_path / "report.html"
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def opened(summary, model):
        path.write_text(render_report(summary, model), encoding="utf-8")
        assert path.stat().st_size < 8_000_000
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture(scope="module")
def penguins():
    return train(PENGUINS, "3..4", exclude="year", splits=4)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    panel = page.get_by_role("tabpanel")
    expect(panel).to_have_accessible_name(name)
    return panel


def traces(page):
    return page.evaluate("document.getElementById('scatter-plot').data")


def test_tabs(show, penguins):
    page, clusters = show(penguins.summary, penguins.model), penguins.summary.clusters
    expect(page.get_by_role("tab")).to_have_text(TABS)
    expect(open_tab(page, "Overview")).to_contain_text(clusters[0].description)
    expect(open_tab(page, "Center Points").locator("tr", has_text="body_mass_g")).to_contain_text("4,202")

    profiles = open_tab(page, "Cluster Profiles")
    expect(profiles.locator("thead th").nth(3)).to_contain_text(f"{clusters[0].size} rows")
    expect(profiles.locator("tr", has_text="body_mass_g").locator("li")).to_have_count(4 + 1)
    biscoe = profiles.locator("tr", has_text="island").locator(".stack i").first
    biscoe.hover()
    expect(biscoe).to_have_attribute("title", f"Biscoe: {168 / 344:.1%}")

    spread = open_tab(page, "Spread")
    one_hot = spread.get_by_text("island=Biscoe").first
    expect(one_hot).to_be_hidden()
    spread.get_by_label("Scaled units").check()
    expect(one_hot).to_be_visible()

    runs = open_tab(page, "Training Runs")
    expect(runs.get_by_text("chosen", exact=True)).to_have_count(2)
    expect(runs.locator(".point")).to_have_count(3 * 2)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#scatter")).to_be_visible()

    page.set_viewport_size({"width": 380, "height": 800})
    for name in TABS:
        open_tab(page, name)
        expect(page.locator("html")).to_have_js_property("scrollWidth", 380)


def test_axis_pickers_and_cluster_switches(show, penguins):
    page, table = show(penguins.summary, penguins.model), pl.read_csv(PENGUINS, null_values="NA")
    scatter = open_tab(page, "Scatter")
    scatter.get_by_label("X axis").select_option(label="body_mass_g")
    scatter.get_by_label("Y axis").select_option(label="bill_depth_mm")
    first, *_, centers = traces(page)
    members = table.filter(penguins.labels == 0).select("body_mass_g", "bill_depth_mm").drop_nulls()
    assert sorted(zip(first["x"], first["y"], strict=True)) == sorted(members.rows())
    assert centers["x"][0] == pytest.approx(members["body_mass_g"].mean(), abs=0.01)

    drawn = scatter.locator(".point")
    expect(drawn).to_have_count(342 + penguins.model.k)
    scatter.get_by_role("checkbox").first.uncheck()
    expect(drawn).to_have_count(342 + penguins.model.k - len(members) - 1)
    scatter.get_by_role("button", name="None").click()
    expect(drawn).to_have_count(0)
    scatter.get_by_role("button", name="All", exact=True).click()
    scatter.get_by_label("Principal components").check()
    expect(drawn).to_have_count(344 + penguins.model.k)
    expect(scatter.locator(".xtitle")).to_contain_text("Component 1")
    expect(scatter.locator(".modebar-btn")).to_have_count(4)


def test_users_text_stays_text(show):
    column, note = "</script><b id=mine>a</b>&amp;", "<!--<script> {{ 7 * 7 }} <i id=mine>note</i>"
    kinds = ["<u id=mine>u</u>", "%{x}</td>'\""]
    run = train(pl.DataFrame({column: np.arange(40.0) % 20, "<br>": kinds * 20}), 2, notes=note, names=kinds)
    page = show(run.summary, run.model)
    expect(page.locator(".notes")).to_have_text(note)
    for name in TABS[:4] + TABS[5:]:
        expect(open_tab(page, name)).to_contain_text(column)
    open_tab(page, "Scatter")
    expect(page.locator(".xtitle")).to_have_text(column)
    expect(page.locator(".ytitle")).to_have_text("<br>")
    assert sorted(page.locator(".ytick").all_text_contents()) == sorted(kinds)
    expect(page.locator("#mine")).to_have_count(0)
    assert "<u id" not in run.summary._repr_html_()


def test_without_points_only_centers_are_drawn(show):
    model = plain_model([0, 10, 99])
    page = show(summary_of(model, [0.123, 1, 9, 11], points=False), model)
    scatter = open_tab(page, "Scatter")
    expect(scatter.locator(".point")).to_have_count(2)
    scatter.get_by_label("Principal components").check()
    expect(scatter.locator(".point")).to_have_count(3)
    expect(page.locator("footer")).to_contain_text("no sampled rows")
    assert "0.123" not in page.locator("#data").text_content()


def test_many_columns_and_clusters_are_cut_and_the_page_says_so(show):
    random = np.random.default_rng(0)
    centers = np.zeros((105, 1001))
    centers[:, 700] = np.arange(105) * 100
    model = plain_model(centers)
    page = show(summary_of(model, np.repeat(centers, 2, axis=0) + random.normal(size=(210, 1001))), model)
    notice = page.locator("#overview .notice")
    expect(notice).to_contain_text("most telling of 1,001 columns")
    expect(notice).to_contain_text("100 largest of 105 clusters")
    expect(page.locator("#centers tbody th").first).to_have_text("x700")
