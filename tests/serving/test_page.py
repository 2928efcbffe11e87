"""The live page, in Chromium."""

import json
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from mmsimt import Recognizer
from mmsimt.evaluation.metrics.latency import average_lagging
from mmsimt.serving.offers import About, Offer

CHROMIUM = shutil.which("chromium")
LINE = "The box hides the big cup now."
EXPECTED = re.compile("422|ERR_CONNECTION|ERR_FAILED|closed before the connection")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(speech):
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    microphone.append(f"--use-file-for-fake-audio-capture={speech.talk}%noloop")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=microphone)


@pytest.fixture
def page(browser, address):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    # Chromium logs whatever the content security policy stops, such as a script from another site.
    page.on("console", lambda message: EXPECTED.search(message.text) or problems.append(message.text))
    page.goto(f"http://{address}")
    expect(page.locator("#source-language")).to_have_text("English")
    yield page
    page.close()
    assert not problems


def expect_staircase(page, panel, result):
    told = ", ".join(f"{word} after {delay}" for word, delay in zip(result.text.split(), result.delays, strict=True))
    expect(page.locator(f"{panel} .staircase")).to_have_attribute("aria-label", told)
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
    for key in ("Tab", "Tab", "Home", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("output")).to_have_text(["threshold 0.1", "k = 4"])
    expect_staircase(page, "#adaptive", served.translate([LINE], "gsimt:threshold=0.1")[0])
    expect_staircase(page, "#fixed", served.translate([LINE], "wait-k:k=4")[0])


@pytest.fixture(scope="module")
def telling(served, shapes):
    """A picture that changes the translation of LINE, and the translations without and with it."""
    (blind,) = served.translate([LINE])
    for path in sorted((shapes / "images").glob("test-1?.png")):
        if (seeing := served.translate([LINE], images=[path])[0]).text != blind.text:
            return path, blind.text, seeing.text
    raise AssertionError("no picture changes it")


def transfer(page, path, text=""):
    script = """([bytes, text]) => { const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], 'a'));
        if (text) data.setData('text/plain', text); return data }"""
    return page.evaluate_handle(script, [list(path.read_bytes()), text])


def test_a_picture_shows_its_regions_and_the_words_that_it_changed(page, served, telling):
    path, blind, seeing = telling
    page.fill("#source", LINE)
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer(page, path)})
    expect(page.locator("#target")).to_have_text(seeing)
    changed = [word for word, other in zip(seeing.split(), blind.split(), strict=True) if word != other]
    expect(page.locator("#target mark")).to_have_text(changed)
    picture, region = page.locator("#preview").bounding_box(), page.locator(".region").first.bounding_box()
    left, _, right, _ = served.detect(path).boxes[0]
    assert region["x"] - picture["x"] == pytest.approx(left * picture["width"], abs=1)
    assert region["width"] == pytest.approx((right - left) * picture["width"], abs=1)
    page.click("#remove")
    expect(page.locator("#target")).to_have_text(blind)
    expect(page.locator("#legend")).to_be_hidden()


def test_a_tiff_shows_and_stays_through_a_bad_file_pasted_text_and_back(page, telling, shapes, tmp_path):
    path, _, seeing = telling
    Image.open(path).save(tmp_path / "a.tiff")
    page.fill("#source", LINE)
    page.set_input_files("#file", tmp_path / "a.tiff")
    expect(page.locator("#target")).to_have_text(seeing)
    assert page.evaluate("preview.naturalWidth") == Image.open(path).width
    page.set_input_files("#file", shapes / "test.en")
    expect(page.locator("#picture #picture-problem")).to_contain_text("Cannot read the image")
    paste = "data => { document.dispatchEvent(new ClipboardEvent('paste', {clipboardData: data})) }"
    page.evaluate(paste, transfer(page, shapes / "images/test-0.png", "some text"))
    assert "in use" in page.inner_text("#picture-status")
    page.click("text=API")
    page.go_back()
    expect(page.locator("#source")).to_have_value(LINE)
    expect(page.locator("#target")).to_have_text(seeing)
    expect(page.locator("#preview")).to_be_visible()


def test_it_keeps_all_and_catches_up_when_the_server_comes_back(page, serving, served, telling):
    path, _, seeing = telling
    with serving(served) as address:
        page.goto(f"http://{address}")
        page.fill("#source", LINE + " ")
        expect(page.locator("#picture")).to_be_visible()
        page.set_input_files("#file", path)
        expect(page.locator("#target")).to_have_text(seeing)
        box = page.locator("#source").bounding_box()
    expect(page.locator("#connection")).to_be_visible()
    page.locator("#source").press_sequentially(LINE)
    assert page.locator("#source").bounding_box() == box and page.inner_text("#target").strip() == seeing
    with serving(served, port=int(address.split(":")[1])):
        expect(page.locator("#target")).to_have_text(f"{seeing} {seeing}")
        expect(page.locator("#connection")).to_be_hidden()
        page.goto("about:blank")


def test_a_server_that_hangs_or_fails_at_load_shows(page, served):
    page.route("**/health", lambda route: route.abort())
    page.reload()
    expect(page.locator("#connection")).to_be_visible()
    page.fill("#source", LINE)
    page.unroute("**/health")
    expect(page.locator("#target")).to_have_text(served.translate([LINE])[0].text)
    held = []
    page.route("**/health", lambda route: held.append(route))
    expect(page.locator("#connection")).to_be_visible()
    held[0].abort()


def test_the_server_decides_where_sentences_end_and_any_can_be_chosen(page, served):
    parts = ["The ball has the letter A.", "Two cups hide No. 5 on Mt. Everest.", 'It said "the box."', LINE]
    page.fill("#source", " ".join(parts))
    expect(page.locator("#target p")).to_have_text([each.text for each in served.translate(parts)])
    page.click("#earlier")
    expect(page.locator("#chosen")).to_have_text("Sentence 3 of 4")
    page.locator("#target p").nth(1).click()
    expect(page.locator("#target .chosen")).to_have_text(served.translate(parts[1:2])[0].text)
    expect(page.locator("#fixed .sentence")).to_have_text(served.translate(parts[1:2], "wait-k:k=3")[0].text)
    expect_staircase(page, "#fixed", served.translate(parts[1:2], "wait-k:k=3")[0])
    page.fill("#source", "The ball has 3.")
    expect(page.locator("#status")).to_contain_text("Waiting for the next word")
    expect(page.locator("#target")).to_have_text(" ".join(served.stream().push("The ball has")))
    page.locator("#source").press("Enter")
    expect(page.locator("#target")).to_have_text(served.translate(["The ball has 3."])[0].text)


def test_limits_are_named_and_the_rest_goes_on(page, served):
    page.fill("#source", f"{'the ' * 170}\n{'w' * 5000} {'ж' * 300}\n{LINE}")
    expect(page.locator("#target p").last).to_have_text(served.translate([LINE])[0].text)
    expect(page.locator("#text-problem")).to_contain_text("limit of 1,000 characters")
    expect(page.locator("#text-problem")).to_contain_text("limit of 160 subwords")
    page.fill("#source", f"{LINE}\n" * 12 + " " * 50_000)
    expect(page.locator("#text-problem")).to_have_text("The page translates the first 50,000 characters.")
    expect(page.locator("#chosen")).to_have_text("Sentence 12 of 12")
    for share in (1, 0):
        page.evaluate(f"target.scrollTop = {1 - share} * 9999")
        page.wait_for_timeout(100)
        page.evaluate(f"source.scrollTop = {share} * 9999")
        expect(page.locator("#target p").nth(11 * share)).to_be_in_viewport()


def test_markup_stays_text_and_all_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    slider = page.locator("#latency").bounding_box()["width"]
    page.fill("#source", f"<b>x</b> <img/src> {'the ball ' * 12}{'w' * 60}\n")
    expect(page.locator("#fixed .lag")).to_contain_text("behind")
    expect(page.locator("#fixed text").first).to_have_text("<b>x</b>")
    assert page.locator("b").count() == 0 and page.locator("img").count() == 1
    assert page.locator("#fixed text:not(.written)").count() == 27
    assert page.evaluate(
        "[...document.querySelectorAll('svg')].every(each => each.getBoundingClientRect().right < 340)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.locator("#latency").press("End")
    assert page.locator("#latency").bounding_box()["width"] == slider


def test_the_microphone_fills_the_transcript_above_the_translation(page, served, recognizer, speech, monkeypatch):
    monkeypatch.setattr(Recognizer, "load", lambda *_: recognizer)
    page.click("#microphone")
    expect(page.locator("#source")).to_have_value(re.compile(r"big door\.\n.*big cup now\.\n", re.IGNORECASE))
    page.click("#microphone")
    expect(page.locator("#microphone")).to_have_text("Speak")
    lines = page.input_value("#source").splitlines()
    expect(page.locator("#target p")).to_have_text([each.text for each in served.translate(lines)])
    assert page.inner_text("#text-problem") == ""


def test_a_visitor_chooses_a_model_and_clicks_an_example(page, start, untrained):
    other = untrained()
    del other.model.network.heads["action"]
    page.goto(f"http://{start(others=[Offer('other', other, About(knows='Nothing.', examples=[LINE]))])}")
    expect(page.locator("#knows")).to_contain_text("trained on")
    page.select_option("#model", "other")
    expect(page.locator("#adaptive-name")).to_have_text("Adaptive wait-k")
    expect(page.locator("#knows")).to_have_text("Nothing.")
    expect(page.locator("#picture")).to_be_hidden()
    page.click("#examples button")
    expect(page.locator("#target")).to_have_text(other.translate([LINE], "adaptive-wait-k:rho_first=0.5")[0].text)


def test_the_api_page_gives_an_address_that_works_and_a_way_back(page):
    page.click("text=API")
    routes = ["WebSocket /stream", "GET /health", "POST /translate", "POST /images"]
    expect(page.locator("h2")).to_have_text([*routes, "Errors", "Limits"])
    with connect(page.inner_text("#address")) as client:
        client.send(re.search(r"Send (\{.*?\})", page.inner_text("main"))[1])
        assert json.loads(client.recv())["read"] == 3
    page.click("text=Back to the page")
    expect(page.locator("#source")).to_be_visible()
