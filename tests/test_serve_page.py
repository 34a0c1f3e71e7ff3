"""The two pages, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.activity_models import small_activity_model
from support.hadoop import lacking
from support.images import write_image_folder
from support.models import small_model
from support.serving import TOKEN, saved, served, table_model

from howdah.lib.serving.options import TOKEN_VARIABLE

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.querySelector("#zone").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        lacking("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, or on asking for anything that is not on the server."""
    with browser.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        assert not faults


def test_a_chosen_image_shows_its_classes(page, tmp_path):
    image = write_image_folder(tmp_path / "images", 1, 1) / "class0" / "000.png"
    with served(saved(small_model(), tmp_path / "model")) as client:
        (row,) = client.predictions(data=image.read_bytes())
        page.goto(client.url)
        page.get_by_label("Drop an image").set_input_files(image)
        expect(page.locator("td")).to_have_count(6)
        assert page.locator("td").all_inner_texts()[:2] == [row["class"], f"{row['probability']:.1%}"]
        page.evaluate(DROP, ["notes.txt", "hello"])
        expect(page.get_by_role("alert")).to_contain_text("not a JPEG")
        expect(page.locator("td")).to_have_count(0)


def test_a_dropped_table_behind_a_token_stays_text(page, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    text = f"size;colour;day;ripe\n1.234;{MARKUP};2024-01-31;yes\n{MARKUP};red;2024-01-31;no\n"
    with served(saved(table_model((MARKUP, "plain")), tmp_path / "model")) as client:
        page.goto(client.url)
        for token, complaint in (("wrong", "needs its token"), (TOKEN, "token is wrong")):
            expect(page.get_by_role("alert")).to_contain_text(complaint)
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        expect(page.locator("#model")).to_contain_text(MARKUP)
        page.evaluate(DROP, [MARKUP, text])
        expect(page.get_by_role("alert")).to_contain_text("give ?decimal=point or ?decimal=comma")
        page.get_by_label("Options").fill("decimal=point&keep=colour")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text(f"{MARKUP}: 2 answers.")
        expect(page.locator("tr").nth(1)).to_contain_text(MARKUP)
        expect(page.locator("tr").nth(2)).to_contain_text(f"the column 'size' holds '{MARKUP}'")
        expect(page.locator("li")).to_contain_text("Categories that are new")
        assert not page.locator("img").count()


def test_the_api_page_runs_its_example_and_a_dropped_log_gives_a_timeline(page, tmp_path):
    log = "".join(f"33,Walking,{50_000_000 * step + 10**13},0.{step % 7},9.8,0.3;\n" for step in range(650))
    with served(saved(small_activity_model(), tmp_path / "model")) as client:
        page.goto(f"{client.url}/docs")
        page.get_by_text("Answer JSON, or a file").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"confidence"')
        page.goto(client.url)
        page.evaluate(DROP, ["walk.txt", log])
        expect(page.locator("th")).to_contain_text(["person", "start", "end", "activity", "confidence"])
        expect(page.locator("td:nth-last-child(4)")).to_have_text(["10000", "10010", "10020"])
