"""The explorer under axe-core, by keyboard alone, on a phone, and across a network fault."""

import pytest
from playwright.sync_api import expect

from tests.browser.dashboard_page import find_violations, read_link, wait_for_captions

HAS_VISIBLE_FOCUS = """() => {
    const element = document.activeElement, { left, top, width, height } = element.getBoundingClientRect();
    const isUncovered = element.contains(document.elementFromPoint(left + width / 2, top + height / 2));
    return element !== document.body && isUncovered && getComputedStyle(element).outlineStyle !== "none";
}"""


def tab_to(page, selector, key="Tab", max_presses=60):
    """Press `key` until `selector` has the focus, which must be visible at each stop."""
    for press_count in range(1, max_presses + 1):
        page.keyboard.press(key)
        assert page.evaluate(HAS_VISIBLE_FOCUS), page.evaluate(
            "document.activeElement.outerHTML.slice(0, 200)"
        )
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return press_count
    pytest.fail(f"{selector} has no focus after {max_presses} presses of {key}")


def test_explorer_has_no_axe_violations(page):
    assert find_violations(page) == []
    page.set_viewport_size({"width": 390, "height": 844})
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#map-panel")).to_have_css("color-scheme", "dark")
    assert find_violations(page) == []
    assert page.locator("#search").evaluate("input => input.getBoundingClientRect().top + scrollY") < 1100
    page.click("#shortcuts [value=neurons-panel]")
    expect(page.locator("#search")).to_be_in_viewport()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "scheme"), [(1366, "light"), (1366, "dark"), (390, "light"), (390, "dark")]
)
def test_open_panels_and_dialogs_have_no_axe_violations(app, load_page, width, scheme):
    page = load_page(app.url, viewport={"width": width, "height": 800}, color_scheme=scheme)
    wait_for_captions(page)
    page.click("#pin")
    page.get_by_role("button", name="The wall").click()
    page.click("#clamp-chosen")
    wait_for_captions(page)
    page.click("#other-probes summary")
    page.click("#switch-off summary")
    for opener, content in {
        "#clamps .sweep": "#sweep-chart .point",
        "#caption-steered .word": "#causes",
        "#more-examples": "#other-examples",
        "#edits-panel .help": "#edits-help",
        "#show-card": "#card-histogram .point",
        "#clamps .paint": "#painting",
        "#keep": "#export-figure",
    }.items():
        page.click(opener)
        expect(page.locator(content).first).to_be_attached()
        expect(page.locator(content).last).to_be_visible()
        assert find_violations(page) == [], opener
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.keyboard.press("Escape")


def test_keyboard_reaches_controls_and_keeps_focus(page, lab):
    tab_to(page, "#shortcuts [value=neurons-panel]", max_presses=6)
    page.keyboard.press("Enter")
    tab_to(page, "#order", max_presses=3)
    assert tab_to(page, "#lasso") == 3
    tab_to(page, "#neuron-list .choose", "Shift+Tab")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    neuron = page.get_attribute("#neuron-list li:nth-child(2)", "data-id")
    expect(page.locator("#map-title")).to_contain_text(f"#{neuron}")

    tab_to(page, "#show-card")
    page.keyboard.press("Enter")
    expect(page.locator("#card-body")).to_have_attribute("aria-busy", "false")
    tab_to(page, "#card-similar button")
    page.keyboard.press("Enter")
    expect(page.locator("#card-title")).to_contain_text(f"#{lab.portrait(int(neuron)).similar[0][0].id}")
    expect(page.locator("#card-body")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#card-similar button").first).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#show-card")).to_be_focused()

    tab_to(page, "#clamps .icon", "Shift+Tab")
    page.keyboard.press("Enter")  # deletes the focused row
    expect(page.locator("#edits-panel :focus")).to_have_count(1)
    tab_to(page, "#undo", "Shift+Tab")
    page.keyboard.press("Enter")  # disables the focused button
    expect(page.locator("#redo")).to_be_focused()


@pytest.mark.slow
def test_keyboard_clamps_paints_explains_and_exports(page, lab):
    tab_to(page, "#clear")
    page.keyboard.press("Enter")
    tab_to(page, "#search")
    page.keyboard.type("dog\n")
    neuron = lab.search("dog")[0].id
    expect(page.locator("#map-title")).to_contain_text(f"#{neuron}")
    tab_to(page, "#neuron-list .add")
    page.keyboard.press("Enter")
    tab_to(page, "#clamps .paint", "Shift+Tab")
    page.keyboard.press("Enter")
    tab_to(page, "#painter .picture")
    for key in ("Space", "ArrowRight", "Space"):
        page.keyboard.press(key)
    tab_to(page, "#paint-done", "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#clamps .paint")).to_have_text("In a painted region")
    expect(page.locator("#clamps .paint")).to_be_focused()
    caption = wait_for_captions(page)[1]
    assert f'"neuron":{neuron}' in read_link(page)["edits"]

    tab_to(page, "#caption-steered .word")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#depth-title")).to_contain_text(caption.split()[1].strip(".,"))
    expect(page.locator("#depth")).to_be_in_viewport(ratio=0.99)
    tab_to(page, "#close-depth", max_presses=1)
    page.keyboard.press("Enter")
    expect(page.locator("#caption-steered .word").nth(1)).to_be_focused()
    tab_to(page, "#keep", "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#export-json")).to_contain_text(caption)


def test_page_reports_network_fault_and_recovers(page):
    row = page.locator("#neuron-list li").nth(3)
    neuron = row.get_attribute("data-id")
    page.context.set_offline(True)
    row.locator(".choose").click()
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator("#top-images")).to_contain_text("did not respond")
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#heat-note")).to_contain_text(f"#{neuron}")
    page.click("#show-card")
    expect(page.locator("#card-facts")).to_contain_text("Name score")
    page.click("#card-clamp")
    expect(page.locator("#clamps")).to_contain_text(f"#{neuron}")
