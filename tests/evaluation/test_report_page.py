"""The report's page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.report.writing import write_report
from mmsimt.evaluation.results import Point, save_point

CHROMIUM = shutil.which("chromium")
MARKUP = "</script><b>bold</b>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    for label, delays in [("Eager", [1, 1, 3]), (f"Late {MARKUP}", [2, 3, 3])]:
        instances = [
            Instance(0, "a dog runs", 3, "ein Hund rennt", 3, delays, [], "ein Hund läuft"),
            Instance(1, f"<s> {MARKUP}", 2, f"&amp; {MARKUP}", 2, [1, 2], [], MARKUP),
            Instance(2, "", 0, "", 0, [], [], ""),
        ]
        save_point(run, Point(label, "rl", "test", 1, "none", "en-de"), instances)
    pieces = [Instance(0, "Hundehütte", 3, "kennel", 2, [2, 3], [], "kennel", "piece", 2)]
    save_point(run, Point("Pieces", "rl", "other", 1, "none", "de-en"), pieces)
    write_report([run], run / "out")
    alone = shutil.copy(run / "out" / "report.html", run / "alone.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        yield page, alone.as_uri()


@pytest.fixture
def page(opened):
    page, address = opened
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))  # such as a request that was refused
    page.goto(address)
    page.locator(".stepper").first.focus()
    yield page
    assert not problems


def shown(page, section=1):
    """The source that has been read, then what each system has written."""
    words = "row => [...row.querySelectorAll('.word:not(.ahead) > span')].map(word => word.textContent).join(' ')"
    return page.locator(f"#section-{section} .stepper tr").evaluate_all(f"rows => rows.map({words})")[:-1]


def test_the_keyboard_steps_through_reads_and_writes(page):
    states = [shown(page)]
    for _ in range(9):
        page.keyboard.press("ArrowRight")
        states.append(shown(page))
    assert states == [
        ["", "", ""],
        ["a", "", ""],
        ["a", "ein", ""],
        ["a", "ein Hund", ""],
        ["a dog", "ein Hund", ""],
        ["a dog", "ein Hund", "ein"],
        ["a dog runs", "ein Hund", "ein"],
        ["a dog runs", "ein Hund rennt", "ein Hund"],
        ["a dog runs", "ein Hund rennt", "ein Hund rennt"],
        ["a dog runs", "ein Hund rennt", "ein Hund rennt"],
    ]
    page.keyboard.press("ArrowLeft")
    assert shown(page) == states[7]
    page.keyboard.press("Home")
    assert shown(page) == states[0]


def test_markup_stays_text(page):
    page.keyboard.press("ArrowDown")
    page.keyboard.press("End")
    assert shown(page) == [f"<s> {MARKUP}", f"&amp; {MARKUP}", f"&amp; {MARKUP}"]
    assert f"Late {MARKUP}" in page.locator("table.main").first.inner_text()
    assert page.locator("b, s").count() == 0


def test_a_sentence_number_past_the_end_gives_the_last(page):
    number = page.get_by_label("Sentence").first
    number.fill("99")
    number.press("Enter")
    assert (number.input_value(), page.locator("output").first.inner_text()) == ("3", "Step 0 of 0: start")


def test_subwords_are_stepped_as_squares_with_the_buttons(page):
    page.locator("#section-2").get_by_role("button", name="End").click()
    assert shown(page, section=2) == ["■ ■ ■", "■ ■"]
    assert "kennel" in page.locator("#section-2 .stepper tr").nth(1).inner_text()


def test_the_page_holds_its_plots_and_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True, True]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_arrows_work_after_a_number_is_typed(page):
    page.locator("#section-1 [name=number]").fill("2")
    page.keyboard.press("ArrowRight")
    assert shown(page)[0] == "<s>"


def test_all_sentences_can_be_searched_and_sorted_and_a_guess_is_marked(page, tmp_path):
    for label in ("First", "Second"):
        log = []
        for index in range(300):
            a, b, c = index % 7, 7 + index % 11, 18 + index % 13
            reference = f"t{a} t{c} t{b}"
            written = f"t{a} t{b} t{c}" if (label, index) == ("Second", 250) else reference
            log.append(
                Instance(index, f"s{a} s{b} s{c}", 3, written, 3, [1, 2 if label == "First" else 3, 3], [], reference)
            )
        save_point(tmp_path, Point(label, "rl", "test", 1, "none", "en-de"), log)
    write_report([tmp_path], tmp_path / "out")
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert page.locator(".stepper .guessed > span").all_text_contents() == ["t18"]
    page.select_option("[name=first]", index=1)
    assert page.input_value("[name=number]") == "251"
    page.fill("[name=search]", "S5 s9 s18")
    assert (page.input_value("[name=number]"), page.inner_text(".found")) == ("300", "1 of 1 listed")
    page.fill("[name=search]", "nothing")
    assert page.inner_text(".found") == "No sentence has that."
