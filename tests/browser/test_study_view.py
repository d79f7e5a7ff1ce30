"""The dashboard's study view and its charts in a real browser."""

import csv
import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from steerscope.dashboard.api.serialization import get_file_url
from steerscope.dashboard.app import WEB_DIRECTORY
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY, STUDY_RESULTS_PATH

RESULTS = json.loads(STUDY_RESULTS_PATH.read_bytes())
PHONE_OPTIONS = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def open_study(app, load_page):
    def open_page(query="", **options):
        page = load_page(f"{app.url}#study{query}", **options)
        page.wait_for_selector("#wall-aligned .point")
        return page

    return open_page


def get_sweep(encoder, attribute, protocol):
    return RESULTS[encoder]["attributes"][attribute]["sweeps"][protocol]


def load_evaluations(method):
    paths = (DEFAULT_BUNDLE_DIRECTORY / "attributes" / name / "attribute.json" for name in ("color", "size"))
    rows = (row for path in paths for row in json.loads(path.read_bytes())["report"]["aligned"]["rows"])
    return [row for row in rows if row["method"] == method]


def select_options(page, **fields):
    for name, value in fields.items():
        page.click(f"#study-{name} [value={value}]")


def read_hash_fields(page):
    return dict(parse_qsl(urlsplit(page.url).fragment.removeprefix("study?")))


def read_swap_row(page):
    """Return the rank, then each metric without its interval."""
    cells = page.locator("#at-rank tbody tr").first.locator("td").all_inner_texts()
    return [float(cell.split("[")[0]) for cell in cells]


def read_trace(page, plot, name, axis):
    script = "(chart, [name, axis]) => chart.data.find((trace) => trace.name === name)?.[axis]"
    return page.eval_on_selector(f"{plot} .chart", script, [name, axis])


def click_mark(page, mark):
    """Plotly's drag layer covers the marks, and it reports a click only on a hovered one."""
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_selector(".hovertext")
    page.mouse.down()
    page.mouse.up()


def download_rows(page, action):
    with page.expect_download() as download:
        action()
    return list(csv.DictReader(Path(download.value.path()).read_text(encoding="utf-8").splitlines()))


def test_wall_and_summary_show_stored_results(open_study):
    page = open_study()
    for plot, method in {"#wall-swap": "pca", "#wall-aligned": "aligned"}.items():
        expect(page.locator(f"{plot} .chart")).to_be_in_viewport(ratio=1)
        rows = load_evaluations(method)
        assert read_trace(page, plot, "Tower", "x") == [row["gap"]["value"] for row in rows]
        assert read_trace(page, plot, "Words", "x") == [row["words"]["value"] for row in rows]
        downloaded = download_rows(page, page.locator(f"{plot} .csv").click)
        assert [float(row["own_class"]) for row in downloaded] == [row["own_class"]["value"] for row in rows]
    expect(page.locator("#study-wall .warning")).to_contain_text("0.64 for small to large")
    buttons = page.locator("#wall-swap .modebar-btn").evaluate_all("items => items.map((b) => b.ariaLabel)")
    assert len(buttons) == 4 and not any("cloud" in label.lower() for label in buttons)

    cells = page.locator("#summary-table tr", has_text="Orientation, DINOv2").locator("td").all_inner_texts()
    assert " | ".join(cells) == (
        "74 | 85 | 0.20 [0.02, 0.33] | no language model | 79 ≈ | 86 | 0.31 [0.25, 0.38] | "
        "49 | 0.96 at K = 55"
    )
    expect(page.locator("#sweep-about")).to_contain_text("own naming of the object, on the 35 renders")
    page.get_by_role("button", name="Orientation, DINOv2").click()
    expect(page.locator("#sweep-about")).to_contain_text("74 of 120 components on the 288 fitting images")

    select_options(page, encoder="smolvlm")
    expect(page.locator("#sweep-notes")).to_contain_text("cannot see this attribute")
    assert read_trace(page, "#sweep-plot", "PCA swap: words", "y") is None
    select_options(page, attribute="color", direction="blue-to-red")
    expect(page.locator("#evaluation-table tr", has_text="missed")).to_contain_text("1.03 [0.99, 1.08]")
    expect(page.locator("#unmeasured")).to_contain_text("--attribute color --source blue --target red")
    select_options(page, encoder="dinov2")
    expect(page.locator("#evaluation-table")).to_be_hidden()
    expect(page.locator("#sweep-plot")).to_be_hidden()


def test_selection_survives_encoder_change_history_and_reload(open_study):
    page = open_study("?encoder=siglip&protocol=study&k=7&direction=sideways")
    expect(page.locator("#study-link-warning")).to_contain_text("unknown direction")
    expect(page.locator("#selection-notes")).to_contain_text("The nearest measured K is 8")
    page.focus("#study-k")
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    sweep = get_sweep("siglip", "size", "study")
    point = next(point for point in sweep["points"] if (point["method"], point["rank"]) == ("swap", 89))
    expected = [89, point["gap"]["value"], point["identity"]["value"]]
    assert read_swap_row(page) == pytest.approx(expected, abs=0.0051)
    neighbors = sweep["likeness"]
    scenes = [neighbors["pictures"][index] for index in neighbors["examples"][0]["nearest"][-2]]
    captions = page.locator(".likeness").first.locator("figure:not(:first-child) figcaption")
    expect(captions).to_have_text([f"{scene['object']} {scene['size']}" for scene in scenes])

    select_options(page, measure="identity", encoder="dinov2")
    page.reload()
    expect(page.locator("#study-rank")).to_have_text("K = 89")
    pressed = page.locator("#study [aria-pressed=true]")
    expect(pressed).to_have_text(["DINOv2", "Size", "small to large", "The post's protocol", "Identity"])
    for _ in range(3):  # the two changes of K are one entry
        page.go_back()
    expect(page.locator("#study-rank")).to_have_text("K = 8")
    page.go_forward()
    assert read_swap_row(page) == pytest.approx(expected, abs=0.0051)


@pytest.mark.slow
def test_point_opens_swap_in_explorer(open_study):
    page = open_study()
    click_mark(page, page.locator("#wall-aligned .point path").nth(1))
    expect(page.locator("#explorer")).to_be_visible()
    edits = json.loads(read_hash_fields(page)["edits"])
    assert edits == [{"attribute": "color", "target": "red", "rank": 8, "basis": "aligned"}]
    expect(page.locator("#rank-number")).to_have_value("8")
    page.go_back()
    click_mark(page, page.locator("#sweep-plot .point").nth(4))
    expect(page.locator("#rank-number")).to_have_value("5")
    page.go_back()
    expect(page.locator("#study-rank")).to_have_text("K = 5")
    open_button = page.locator("#at-rank").get_by_role("button", name="Open Aligned swap")
    open_button.press("Enter")
    expect(page.locator("#rank-number")).to_have_value("8")
    page.go_back()
    expect(open_button).to_be_focused()
    select_options(page, encoder="dinov2")
    expect(page.locator("#at-rank button")).to_have_count(0)


@pytest.mark.slow
def test_phone_swipe_over_plot_scrolls_page(open_study):
    page = open_study("?encoder=smolvlm", **PHONE_OPTIONS)
    page.wait_for_selector("#sweep-plot .point")
    page.locator("#sweep-plot .chart").scroll_into_view_if_needed()
    box, start = page.locator("#sweep-plot .chart").bounding_box(), page.evaluate("scrollY")
    session = page.context.new_cdp_session(page)
    for index, event in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        points = [] if event == "touchEnd" else [{"x": 150, "y": box["y"] + 200 - 25 * index}]
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": points})
    page.wait_for_function(f"scrollY > {start + 50}")
    expect(page.locator("#study-rank")).to_have_text("K = 23")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_study_recovers_from_failed_requests(app, load_page):
    page = load_page(app.url)
    page.wait_for_selector("#views [value=study]")
    retry_scopes = {"**/api/study": "#study", "**/api/renders": "#nearest", "**/plotly.min.js": "#wall-swap"}
    for pattern in retry_scopes:
        page.route(pattern, lambda route: route.fulfill(status=500))
    page.click("#views [value=study]")
    for pattern, scope in retry_scopes.items():
        expect(page.locator(f"{scope} [role=alert]")).to_contain_text("did not load")
        page.unroute(pattern)
        page.locator(scope).get_by_role("button", name="Retry").press("Enter")
    page.wait_for_selector("#sweep-plot .point")
    expect(page.locator(".likeness")).to_have_count(3)
    expect(page.locator("#study [role=alert]")).to_have_count(0)


def test_text_stays_text_in_chart_and_csv(open_study):
    page, caption = open_study(), '<a href="x">a</a> <b>cat</b> &amp;'
    chart_url, csv_url = (f"./{get_file_url(WEB_DIRECTORY / name)}" for name in ("chart.js", "csv.js"))
    script = """async ([url, caption]) => {
        const element = Object.assign(document.createElement("div"), { id: "test-chart" });
        document.getElementById("study").prepend(element);
        const { drawSweep } = await import(new URL(url, location));
        const onSelect = (strength) => (element.dataset.strength = strength);
        const options = { uneditedCaption: "A dog.", chosenStrength: 0, onSelect };
        await drawSweep(element, [[0, "a dog"], [2, caption], [3, "a cat"]], options);
        return element.data[0].y;
    }"""
    assert page.evaluate(script, [chart_url, caption])[::2] == [0, 50]
    click_mark(page, page.locator("#test-chart .point").nth(1))
    expect(page.locator("#test-chart")).to_have_attribute("data-strength", "2")
    expect(page.locator("#test-chart .hovertext")).to_contain_text(caption)

    script = "async ([url, rows]) => (await import(new URL(url, location))).downloadCsv('test', rows)"
    rows = [{"=name": text, "value": -0.5} for text in ("=1+1", " @a", 'a "b", c')]
    downloaded = download_rows(page, lambda: page.evaluate(script, [csv_url, rows]))
    assert downloaded == [{"'=name": text, "value": "-0.5"} for text in ("'=1+1", "' @a", 'a "b", c')]
