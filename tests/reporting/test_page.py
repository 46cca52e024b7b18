"""The page in a real browser."""

import io
import itertools
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

from kferry.model import Feature, Model, RunRecord, TextInput
from kferry.pipeline import train
from kferry.reporting import render_report
from tests.conftest import PENGUINS
from tests.reporting.measuring.tables import mixed_model, mixed_rows, plain_model, summary_of

TABS = ["Overview", "Center Points", "Cluster Profiles", "Spread", "Training Runs", "Scatter", "Handoff"]
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "these tests need Chromium on PATH: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails on any console error, script error, dialog or request."""
    contexts, faults, path = [], [], tmp_path / "report.html"

    def opened(summary, model, **device):
        contexts.append(browser.new_context(offline=True, **device))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.split("#")[0] == path.as_uri() or faults.append(request.url))
        path.write_text(render_report(summary, model), encoding="utf-8")
        assert path.stat().st_size < 8_000_000
        page.goto(path.as_uri())
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def thirty():
    """Thirty named clusters of two rows each, whose means no other figure repeats."""
    centers = np.column_stack([np.arange(30) * 10 + 5003, np.arange(30) % 6 * 10])
    model = plain_model(centers, names=tuple(f"G{turn:02}x" for turn in range(30)))
    return summary_of(model, np.concatenate([centers - 1, centers + 1])), model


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


def ranges(page):
    return page.locator("#scatter-plot").evaluate("({ layout }) => [layout.xaxis.range, layout.yaxis.range]")


def rows_of(table):
    """The body's cells as they read, by the first cell of each row."""
    rows = table.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")
    return {head: [" ".join(cell.split()) for cell in cells] for head, *cells in rows}


def test_tabs(show, penguins):
    page, clusters = show(penguins.summary, penguins.model), penguins.summary.clusters
    expect(page.get_by_role("tab")).to_have_text(TABS)
    expect(open_tab(page, "Overview")).to_contain_text(clusters[0].description)
    expect(open_tab(page, "Center Points").locator("tr", has_text="body_mass_g")).to_contain_text("4,202")

    profiles = open_tab(page, "Cluster Profiles")
    expect(profiles.locator("thead th").nth(2)).to_contain_text(f"{clusters[0].size} rows")
    expect(profiles.locator("tbody", has_text="body_mass_g").locator("tr:not(.heading)")).to_have_count(4 + 1)
    assert rows_of(profiles)["Biscoe"][0] == f"{168 / 344:.0%}"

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
    figures = {note: 0.5, column: dict.fromkeys([*kinds, note], 1 / 3)}
    clusters = [replace(each, described=figures, examples=kinds) for each in run.summary.clusters]
    population = replace(run.summary.population, described=figures)
    summary = replace(run.summary, clusters=clusters, population=population, examples_column=note, changes=[note])
    page = show(summary, run.model)
    expect(page.locator(".notes")).to_have_text(note)
    for name in TABS[:4] + TABS[5:]:
        expect(open_tab(page, name)).to_contain_text(column)
    open_tab(page, "Scatter")
    expect(page.locator(".xtitle")).to_have_text(column)
    expect(page.locator(".ytitle")).to_have_text("<br>")
    assert sorted(page.locator(".ytick").all_text_contents()) == sorted(kinds)
    expect(page.locator("#mine")).to_have_count(0)
    assert not any(tag in summary._repr_html_() for tag in ("<u id", "<i id", "<b id"))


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


def test_described_columns_come_first_beside_the_overall_figure(show):
    model = plain_model([0, 10])
    summary = summary_of(model, [0, 1, 2, 10])

    def figures(rate, profit, churn, north):
        region = {"north": north, "south": 0.9 - north, "west": 0.1}
        return {"Response": rate, "profit": profit, "churn": {"no": 1 - churn, "yes": churn}, "region": region}

    first, second = summary.clusters
    summary = replace(
        summary,
        population=replace(summary.population, described=figures(0.25, 20.0, 0.75, 0.5)),
        clusters=[
            replace(first, described=figures(0.125, -10.0, 1.0, 0.4), examples=["A7", None, 12]),
            replace(second, described=figures(0.625, None, 0.0, 0.8), examples=["B1"]),
        ],
        examples_column="customer",
    )
    page = show(summary, model)
    table = page.locator(".clusters")
    expect(table).to_be_in_viewport(ratio=1)
    expect(table.locator("thead .outcome")).to_have_text(["Responsemean", "profitmean", "churn = yesshare"])
    assert [cells[2:5] for cells in rows_of(table).values()] == [
        ["0.250", "20.0", "75.0%"],
        ["0.125 0.50 × overall", "-10.0", "100.0% 1.33 × overall"],
        ["0.625 2.50 × overall", "–", "0.0% 0.00 × overall"],
    ]
    expect(table).to_contain_text("customer nearest the center: A7, –, 12")
    expect(page.locator("footer")).to_contain_text("It shows customer for the rows nearest each center")
    assert rows_of(page.locator("#overview .grid"))["region = north"] == ["50.0%", "40.0%", "80.0%"]

    page.goto("about:blank")
    page.set_content(summary._repr_html_())
    in_notebook = rows_of(page.locator("table").first)
    assert [cells[2] for cells in in_notebook.values()] == ["0.250", "0.125", "0.625"]
    assert in_notebook["1"][-1] == "B1"
    assert rows_of(page.locator("table").nth(1))["region = north"] == ["50.0%", "40.0%", "80.0%"]


def test_spread_totals_a_text_columns_features(show):
    # Each indicator has 4 × ¼ = 1, so the text column's 2 passes the number's 1.44, and each alone does not.
    run = train(pl.DataFrame({"x": [-0.6, -0.6, 0.6, 0.6], "kind": ["a", "b"] * 2}), 1, scale="none")
    spread = open_tab(show(run.summary, run.model), "Spread")
    assert list(rows_of(spread.locator(".wcss")).items()) == [("kind", ["2.0000 58%"] * 2), ("x", ["1.4400 42%"] * 2)]


@pytest.mark.filterwarnings("ignore:column .spend. dominates")
def test_gaps_are_shown_and_the_scatter_puts_centers_where_center_points_says(show):
    coupons = ["SAVE10"] * 2 + ["VIP"] + [None] * 17 + (["SAVE10"] * 15 + [None] * 5) * 2
    table = pl.DataFrame({"spend": np.repeat([0, 100, 101], 20) * 50.0, "coupon": coupons, "fixed": [1.0, None] * 30})
    run = train(table.with_columns(fixed=pl.col("fixed") * pl.int_range(60) % 8 / 100), 3, scale="none")
    page = show(run.summary, run.model)
    found = rows_of(open_tab(page, "Center Points"))
    assert sorted(found["coupon"][1:]) == ["SAVE10 75% 25% missing"] * 2 + ["missing 85% then SAVE10 10%"]
    assert all(cell.endswith("50% missing") for cell in found["fixed"])

    scatter = open_tab(page, "Scatter")
    for axis in ("X axis", "Y axis"):
        scatter.get_by_label(axis).select_option(label="coupon")
        labels = scatter.locator(".xtick").all_text_contents()
        assert [labels[round(x)] for x in traces(page)[-1]["x"]] == [cell.split()[0] for cell in found["coupon"][1:]]
        boxes = [each.bounding_box() for each in scatter.locator(".trace").last.locator(".point").all()]
        assert len(boxes) == 3
        assert all(max(abs(a[way] - b[way]) for way in "xy") > a["width"] for a, b in itertools.combinations(boxes, 2))


def test_medians_are_not_shaded_against_a_mean(show):
    # One cluster holds every row, so it cannot differ from the population, though its median does from the mean.
    model = plain_model([0], measure="manhattan")
    centers = open_tab(show(summary_of(model, [0, 0, 0, 10, 10]), model), "Center Points")
    expect(centers.locator("thead")).to_contain_text("Population mean")
    assert rows_of(centers)["x0"] == ["4.00 sd 4.90", "0.00 ± 4.00 mean 4.00"]
    expect(centers.locator("tbody td").last).to_have_attribute("class", "")


def test_the_headings_tell_of_cosine_and_of_weights(show):
    table = pl.DataFrame({"a": [1.0, 2, 9, 8], "b": [9.0, 7, 1, 2], "w": [1.5, 1.5, 0.5, 0.5]})
    run = train(table, 2, distance="cosine", weight="w", scale="none")
    page = show(run.summary, run.model)
    expect(page.locator("header")).to_contain_text("4 weighted rows and 2 columns, by cosine distance")
    expect(page.locator(".clusters thead")).to_contain_text("Share of weight")
    expect(open_tab(page, "Cluster Profiles").locator("thead th").nth(2)).to_contain_text("weight 3in 2 rows")
    assert sorted(rows_of(open_tab(page, "Spread").locator(".wcss"))) == ["a", "b"]


def test_profiles_name_what_they_fold_and_write_out_small_shares(show):
    kinds = [f"kind{turn:02}" for turn in range(12)] * 20 + ["rare1", "rare2", "rare3"] * 2 + ["other"] * 53 + [None]
    column = TextInput("kind", tuple(dict.fromkeys(filter(None, kinds))))
    model = Model([column], [Feature("kind=other", column.indicator("other"))], np.zeros((1, 1)))
    summary = summary_of(model, [column.codes.get(each, np.nan) for each in kinds])
    profiles = open_tab(show(summary, model), "Cluster Profiles")
    found = rows_of(profiles)
    assert (found["other"][0], found["4 more categories"][0], found["missing"][0]) == ("18%", "9%", "<1%")
    expect(profiles).to_contain_text("The 4 more categories are kind11, rare1, rare2 and rare3.")


@pytest.mark.parametrize(
    ("select", "kept", "reason"),
    [
        ("average-distance", 2, "Run 2 was kept because it has the least Average Distance. Run 1 has the least WCSS"),
        ("wcss", 1, "Run 1 was kept because it has the least WCSS, and is the first of 2 runs that tie. Run 2 has"),
    ],
)
def test_training_runs_says_why_one_was_kept(show, penguins, select, kept, reason):
    figures = [(1, 10.0, 2.0), (2, 11.0, 1.0), (3, 10.0, 2.0)]
    runs = [RunRecord(run, 5, True, wcss, distance, run == kept, False) for run, wcss, distance in figures]
    page = show(replace(penguins.summary, runs=runs, settings={"select": select}), penguins.model)
    panel = open_tab(page, "Training Runs")
    expect(panel).to_contain_text(reason)
    assert rows_of(panel.locator("table").first)[f"{kept} chosen"][2] == "0.00%"


def test_long_names_stay_apart_and_a_year_reads_as_one(show):
    long = [f"{'How satisfied were you with ' * 5}{word}{' during your last visit' * 5}" for word in ("speed", "price")]
    table = pl.DataFrame({long[0]: [1.0, 2, 4] * 4, long[1]: long * 6, "year": [2007, 2008, 2009] * 4})
    run = train(table, 2)
    page = show(run.summary, run.model)
    found = rows_of(open_tab(page, "Center Points"))
    assert len(found) == 3 and found["year"][0].startswith("2008.0 ")
    scatter = open_tab(page, "Scatter")
    titles = scatter.get_by_label("X axis").locator("option").all_text_contents()
    scatter.get_by_label("X axis").select_option(label=next(each for each in titles if "price" in each))
    price, speed = scatter.locator(".xtick").all_text_contents()
    assert "price" in price and "speed" in speed


def test_the_tab_and_the_choices_survive_a_reload_and_back(show, penguins):
    page = show(penguins.summary, penguins.model)
    open_tab(page, "Spread").get_by_label("Scaled units").check()
    scatter = open_tab(page, "Scatter")
    scatter.get_by_label("X axis").select_option(label="island")
    scatter.get_by_label("Y axis").select_option(label="body_mass_g")
    scatter.get_by_role("checkbox", name="Cluster 1").uncheck()
    drawn = [(trace["x"], trace["y"]) for trace in traces(page)]

    def expect_the_choices():
        expect(page.get_by_role("tabpanel")).to_have_accessible_name("Scatter")
        expect(scatter.locator("option:checked")).to_have_text(["island", "body_mass_g"])
        expect(scatter.locator(".xtitle, .ytitle")).to_have_text(["island", "body_mass_g"])
        expect(scatter.get_by_role("checkbox", name="Cluster 1")).not_to_be_checked()
        assert [(trace["x"], trace["y"]) for trace in traces(page)] == drawn

    page.reload()
    expect_the_choices()
    page.goto("about:blank")
    page.go_back()
    expect_the_choices()
    page.go_back()
    expect(page.get_by_label("Scaled units")).to_be_visible()
    expect(page.get_by_label("Scaled units")).to_be_checked()
    page.go_forward()
    expect_the_choices()

    page.goto(page.url.split("#")[0] + "#/scatter?x=99&y=<b>&off=&view=components")
    expect(scatter.locator(".xtitle")).to_contain_text("Component 1")
    expect(scatter.get_by_role("checkbox", name="Cluster 1")).to_be_checked()


def drag_and_look(page):
    area = page.locator("#scatter-plot .nsewdrag")
    area.scroll_into_view_if_needed()
    box, whole = area.bounding_box(), ranges(page)
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=3)
    page.mouse.up()
    assert ranges(page) != whole
    return ranges(page)


def test_the_axes_stay_put_and_a_double_click_shows_everything_again(show, penguins):
    page = show(penguins.summary, penguins.model)
    scatter = open_tab(page, "Scatter")
    scatter.get_by_label("X axis").select_option(label="island")
    scatter.get_by_label("X axis").select_option(label="body_mass_g")
    whole = ranges(page)
    assert 2000 < whole[0][0] < 2700 and 6300 < whole[0][1] < 7000
    scatter.get_by_role("checkbox", name="Cluster 1").uncheck()
    assert ranges(page) == whole
    zoomed = drag_and_look(page)
    scatter.get_by_role("checkbox", name="Cluster 1").check()
    assert ranges(page) == zoomed
    scatter.locator(".nsewdrag").dblclick(force=True)
    expect(scatter.locator(".xtick").first).to_have_text("3000")
    assert ranges(page) == whole


def test_a_skewed_column_is_spread_out_under_its_own_numbers(show):
    random = np.random.default_rng(0)
    rows = np.column_stack([np.append(random.lognormal(4, 2, 297), [0, -5, 1000]), random.normal(size=300)])
    model = plain_model([[0, 0]])
    page = show(summary_of(model, rows), model)
    scatter = open_tab(page, "Scatter")
    scatter.get_by_label("X axis").select_option(label="x0")
    scatter.get_by_label("Y axis").select_option(label="x1")

    def middle_half():
        (low, high), _ = ranges(page)
        return np.ptp(np.percentile(traces(page)[0]["x"], [25, 75])) / (high - low)

    def ticks():
        axis = page.locator("#scatter-plot").evaluate("({ layout }) => layout.xaxis")
        return dict(zip(axis["ticktext"], axis["tickvals"], strict=True))

    expect(scatter.locator(".xtitle, .ytitle")).to_have_text(["x0 (compressed scale)", "x1"])
    assert middle_half() > 0.15
    assert {ticks()["0"], ticks()["1,000"]} <= {*traces(page)[0]["x"]}
    (low, high), _ = drag_and_look(page)
    assert sum(low <= place <= high for place in ticks().values()) >= 3
    scatter.get_by_label("Compress long tails").uncheck()
    assert middle_half() < 0.02


def test_print_has_every_cluster_and_the_scatter_whole_with_its_legend(show, thirty):
    summary, model = thirty
    page = show(summary, model)
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    texts = [unicodedata.normalize("NFKC", sheet.extract_text()) for sheet in sheets]  # Undoes ligatures.
    lines = "\n".join(texts).splitlines()
    starts = [lines.index(tab) for tab in TABS[1:]]
    centers, profiles, spread, _, _ = ("\n".join(lines[start:end]) for start, end in itertools.pairwise(starts))
    for turn, name in enumerate(model.names):
        assert f"{5003 + 10 * turn:,}.0" in centers
        assert name in centers and name in profiles and spread.count(name) >= 6
    (scatter,) = [text for text in texts if "large numbered marks" in text]
    assert all(word in scatter for word in (*model.names, "x0", "x1", "5300"))
    assert "print(cluster[0], distance[0])" in texts[-1]

    expect(page.get_by_role("tabpanel")).to_have_count(1)
    expect(page.locator(".for-print")).to_have_count(0)
    assert open_tab(page, "Scatter").locator(".main-svg").first.bounding_box()["width"] > 1000


def test_on_a_phone_nothing_overflows_and_profiles_keeps_its_headings(show, penguins, thirty):
    for summary, model in [(penguins.summary, penguins.model), thirty]:
        page = show(summary, model, **PHONE)
        for name in TABS:
            open_tab(page, name)
            expect(page.locator("html")).to_have_js_property("scrollWidth", 390)
        profiles = open_tab(page, "Cluster Profiles")
        page.set_viewport_size({"width": 390, "height": 400})
        last = profiles.locator("tbody").last
        last.locator("td").last.evaluate("cell => cell.scrollIntoView({ block: 'end', inline: 'end' })")
        for part in (profiles.locator("thead th").last, last.locator("th").last, last.locator(".heading div")):
            expect(part).to_be_in_viewport(ratio=0.9)
        expect(profiles.locator("tbody tr").first).not_to_be_in_viewport()


def test_a_swipe_over_the_scatter_scrolls_the_page(show, penguins):
    page = show(penguins.summary, penguins.model, **PHONE)
    box = open_tab(page, "Scatter").locator(".nsewdrag").bounding_box()
    whole, touches = ranges(page), page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6, "touchEnd"]):
        finger = {"x": box["x"] + 100 + 5 * step, "y": 830 - 25 * step}
        assert box["y"] < finger["y"] < box["y"] + box["height"]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger] * (kind != "touchEnd")})
    expect(page.locator("h1")).not_to_be_in_viewport(ratio=1)
    assert ranges(page) == whole


def test_handoff_lists_the_categories_and_copies_the_code(show):
    model = mixed_model()
    page = show(summary_of(model, mixed_rows(20)), model, permissions=["clipboard-read", "clipboard-write"])
    handoff = open_tab(page, "Handoff")
    expect(handoff.locator(".accepted dd > code")).to_have_text(["gold", "basic"])
    expect(handoff.locator(".accepted")).to_contain_text("Gold means gold")
    button = handoff.get_by_role("button").last
    button.click()
    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == handoff.locator("pre").last.text_content()


def test_a_vector_is_one_column_and_the_scatter_opens_on_its_components(show):
    vectors = np.random.default_rng(0).normal(size=(60, 8)) + np.eye(8)[np.arange(60) % 3] * 9
    run = train(pl.DataFrame({"emb": vectors}), 3)
    page = show(run.summary, run.model)
    expect(page.get_by_role("tab")).to_have_text([each for each in TABS if each not in TABS[1:3]])
    expect(page.get_by_role("tabpanel")).to_contain_text("--examples")
    assert list(rows_of(page.locator("table.used"))) == ["emb"]
    assert list(rows_of(open_tab(page, "Spread").locator(".units-scaled"))) == ["emb"]
    expect(open_tab(page, "Scatter").get_by_label("Principal components")).to_be_checked()
    assert sum(len(each["x"]) for each in traces(page)) == 60 + 3


def test_all_clusters_can_be_searched_and_ordered(show):
    names = [f"group {at}" for at in range(999)] + ["</script><b>last"]
    model = plain_model(np.arange(1000) * 100, names=names)
    rows = np.r_[np.arange(1000) * 100 - 1, np.arange(1000) * 100 + 1, 70_000 + 40]
    panel = open_tab(show(summary_of(model, rows), model), "All Clusters")
    labels = panel.locator("tbody th")
    expect(labels).to_have_count(200)
    expect(labels.first).to_have_text("700 group 700")
    panel.get_by_role("button", name="Show more").click()
    expect(labels).to_have_count(400)
    panel.get_by_label("Order").select_option("tightest")
    expect(labels.first).to_have_text("0 group 0")
    panel.get_by_label("Find").fill("<B>LAST")
    expect(labels).to_have_text(["999 </script><b>last"])
