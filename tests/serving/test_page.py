"""The live page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from mmsimt.evaluation.metrics.latency import average_lagging

CHROMIUM = shutil.which("chromium")
LINE = "The box hides the big cup now."

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, address):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    # Chromium logs whatever the content security policy stops, such as a script from another site.
    page.on("console", lambda message: "422" in message.text or problems.append(message.text))
    page.goto(f"http://{address}")
    expect(page.locator("#source-language")).to_have_text("English")
    yield page
    page.close()
    assert not problems


def expect_staircase(page, panel, result):
    told = ", ".join(f"{word} after {delay}" for word, delay in zip(result.text.split(), result.delays, strict=True))
    expect(page.locator(f"{panel} svg")).to_have_attribute("aria-label", told)
    lag = average_lagging(result.delays, result.source_length, len(result.delays))
    assert float(page.locator(f"{panel} .lag").inner_text().split()[0]) == pytest.approx(lag, abs=0.051)


def test_words_appear_while_typing_and_follow_edits(page, served):
    line = "The ball has found the old door."
    page.keyboard.type("The ball has found the old door ")
    early = served.stream().push("The ball has found the old door")
    assert early
    expect(page.locator("#target")).to_have_text(" ".join(early))
    page.keyboard.press("Backspace")
    page.keyboard.type(".")
    expect(page.locator("#target")).to_have_text(served.translate([line])[0].text)
    page.fill("#source", f"{LINE} The ball\n")
    expect(page.locator("#target")).to_have_text(" ".join(each.text for each in served.translate([LINE, "The ball"])))
    page.fill("#source", "")
    expect(page.locator("#target")).to_be_empty()


def test_the_sliders_work_from_the_keyboard(page, served):
    page.keyboard.insert_text(LINE)
    expect_staircase(page, "#adaptive", served.translate([LINE], "gsimt")[0])
    for key in ("Tab", "Tab", "Home", "Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("output")).to_have_text(["threshold 0.1", "k = 4"])
    expect_staircase(page, "#adaptive", served.translate([LINE], "gsimt:threshold=0.1")[0])
    expect_staircase(page, "#fixed", served.translate([LINE], "wait-k:k=4")[0])


def test_a_picture_shows_its_regions_and_changes_the_translation(page, served, shapes):
    (blind,) = served.translate([LINE])
    paths = sorted((shapes / "images").glob("test-1?.png"))
    path, seeing = next((p, r) for p in paths if (r := served.translate([LINE], images=[p])[0]).text != blind.text)
    page.fill("#source", LINE)
    script = "bytes => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(bytes)], 'a')); return t }"
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(script, list(path.read_bytes()))})
    expect(page.locator("#target")).to_have_text(seeing.text)
    picture, region = page.locator("#preview").bounding_box(), page.locator(".region").first.bounding_box()
    left, _, right, _ = served.detect(path).boxes[0]
    assert region["x"] - picture["x"] == pytest.approx(left * picture["width"], abs=1)
    assert region["width"] == pytest.approx((right - left) * picture["width"], abs=1)
    page.click("#remove")
    expect(page.locator("#target")).to_have_text(blind.text)


def test_problems_are_shown_and_pass(page, shapes):
    page.set_input_files("#file", shapes / "test.en")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read the image")
    page.fill("#source", "the " * 200)
    expect(page.get_by_role("alert")).to_contain_text("limit of 160 subwords")
    page.fill("#source", LINE)
    expect(page.locator("#adaptive .lag")).to_contain_text("behind")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_markup_stays_text_and_a_narrow_screen_does_not_scroll(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.fill("#source", f"<b>x</b> <img/src> {'the ball ' * 12}{'w' * 60}\n")
    expect(page.locator("#fixed .lag")).to_contain_text("behind")
    expect(page.locator("#fixed text").first).to_have_text("<b>x</b>")
    assert page.locator("b").count() == 0 and page.locator("img").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_model_without_a_learned_policy_or_images(page, start, untrained):
    translator = untrained()
    del translator.model.network.heads["action"]
    page.goto(f"http://{start(translator)}")
    expect(page.locator("#adaptive-name")).to_have_text("Adaptive wait-k")
    expect(page.locator("#picture")).to_be_hidden()
    page.fill("#source", LINE)
    expect(page.locator("#target")).to_have_text(translator.translate([LINE], "adaptive-wait-k:rho_first=0.5")[0].text)


def test_the_api_page_lists_the_routes(page):
    page.click("text=API")
    expect(page.locator("h2")).to_have_text(["WebSocket /stream", "GET /health", "POST /translate", "POST /images"])
