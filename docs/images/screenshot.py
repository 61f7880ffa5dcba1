"""Take the README's screenshot of the front page, from a new server on port 8000."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 1000})
    page.set_default_timeout(120_000)  # a new server may still be compiling
    page.goto(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000")
    page.set_input_files("#file", "examples/customers.csv")
    page.click("#run")
    page.frame_locator("iframe").locator("figure").first.wait_for()
    page.screenshot(path=Path(__file__).with_name("front-page.png"))
