import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from kentron.schemas.registry import TASKS
from tests.conftest import need
from tests.server import Server

CSV = b'"<img src=x onerror=alert(1)>",y\n' + b"".join(
    b"%d,%d\n" % (i % 2 * 50 + i % 5, i % 7) for i in range(60)
)
FILE = {"name": "table.csv", "mimeType": "text/csv", "buffer": CSV}
TIMEOUT_MS = 60_000

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser(request):
    path = shutil.which("chromium") or shutil.which("google-chrome")
    need(request, path, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that must make no outside request, open no dialog and raise no script error."""
    page, problems = browser.new_page(), []
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("http://127.0.0.1", "data:", "blob:"))
            or problems.append(request.url)
        ),
    )
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("pageerror", lambda error: problems.append(error.message))
    yield page
    page.close()
    assert problems == []


def assert_on_report(page):
    expect(page.locator("h1")).to_have_text("2 clusters in 60 rows", timeout=TIMEOUT_MS)
    expect(page.get_by_text("Used: <img src=x onerror=alert(1)>, y.")).to_be_visible()
    page.wait_for_load_state()
    assert page.evaluate(
        "document.images.length > 3 && [...document.images].every(image => image.naturalWidth)"
    )


def test_from_a_file_to_the_report(page, server):
    page.goto(server.url)
    page.set_input_files("#file", FILE)
    page.select_option("#task", "kmeans")
    page.fill("#k", "99")
    page.click("#start")
    expect(page.get_by_role("alert")).to_contain_text("distinct rows")
    page.select_option("#task", "elbow")
    page.click("#start")
    assert_on_report(page)
    expect(page.get_by_text("Why k = 2")).to_be_visible()


def test_with_an_api_key(page, tmp_path):
    with Server(tmp_path, api_keys="open-sesame", workers=1) as server:
        page.goto(server.url)
        page.set_input_files("#file", FILE)
        page.select_option("#task", "kmeans")
        page.click("#start")
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.fill("#key", "open-sesame")
        page.click("#start")
        assert_on_report(page)


def test_each_example_in_the_api_pages_runs_offline(page, server):
    page.goto(f"{server.url}/docs")
    for task in TASKS:
        operation = page.locator(f"#operations-Tasks-{task}")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"**/v1/{task}*", timeout=TIMEOUT_MS) as response:
            operation.get_by_role("button", name="Execute").click()
        assert response.value.json()["status"] == "succeeded"
        operation.locator(".opblock-summary-control").click()
