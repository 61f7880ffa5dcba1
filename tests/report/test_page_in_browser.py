"""How the report is laid out on a desk, on a phone and on paper."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import need

pytestmark = pytest.mark.slow

QUESTION = "How satisfied were you with the speed at which our team answered your last request?"
UNBROKEN = "reading_in_milliseconds_since_the_start_of_the_epoch_from_sensor_number_seven"
HEBREW = "מחיר (בשקלים)"
SCREENS = {"desk": (1280, "screen"), "tablet": (660, "screen"), "phone": (340, "screen")}
SCREENS["paper"] = 688, "print"  # A4, less the margins
# Each line of text that is outside the page, or that is written over another.
FAULTS = """() => {
  const lines = [], faults = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    if (!node.data.trim()) continue;
    range.selectNodeContents(node);
    for (const box of range.getClientRects()) lines.push([box, node]);
  }
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  lines.forEach(([a, node], at) => {
    if (a.left < 0 || a.right > width) faults.push(`outside: ${node.data}`);
    for (const [b, other] of lines.slice(0, at)) {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (across > 1 && down > 3 && node != other) faults.push(`${node.data} over ${other.data}`);
    }
  });
  return faults;
}"""


@pytest.fixture(scope="module")
def page(request):
    path = shutil.which("chromium") or shutil.which("google-chrome")
    need(request, path, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path).new_page()


@pytest.fixture(scope="module")
def jobs(server):
    random = np.random.default_rng(0)
    columns = [QUESTION, UNBROKEN, HEBREW, *(f"column_{number}" for number in range(9))]
    table = dict(zip(columns, (1e6 + random.normal(size=(12, 300))).tolist(), strict=True))
    named = {"name": [f"{QUESTION} {row}" for row in range(20)]}
    named |= {column: table[column][:20] for column in columns[:2]}
    wide, few = server.job("kmeans", data=table, k=30), server.job("elbow", data=table, k_min=9)
    return {
        "many clusters": wide,
        "long names": server.job("hierarchical", data=named, k=3, id_column="name"),
        "explanation": server.job("explain", job=few["id"], refits=2),
        "comparison": server.job("compare", job=few["id"], other=wide["id"]),
    }


def visit(page, server, job, screen="desk"):
    width, media = SCREENS[screen]
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.goto(server.url + job["links"]["report"])


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("name", ["many clusters", "long names", "explanation", "comparison"])
def test_no_text_is_cut_off_or_overlaps(page, server, jobs, name, screen):
    visit(page, server, jobs[name], screen)
    assert page.evaluate(FAULTS) == []
    if name != "comparison":
        expect(page.locator(".grid").get_by_text(UNBROKEN).first).to_be_visible()


def test_a_number_stays_on_the_right_of_a_right_to_left_name(page, server):
    visit(page, server, server.job("kmeans", data={HEBREW: [1, 2, 80, 90]}, k=2))
    name = page.locator("#clusters li bdi").first
    expect(name).to_have_text(HEBREW)
    assert name.evaluate("name => getComputedStyle(name).direction") == "rtl"
    assert name.bounding_box()["x"] == page.locator("#clusters li").first.bounding_box()["x"]


@pytest.mark.parametrize("screen", ["desk", "phone"])
def test_a_map_has_true_proportions(page, server, screen):
    square = {"lat": [59.9, 59.9, 60.1, 60.1], "lon": [10, 10.4, 10, 10.4]}  # 22 km each way
    visit(page, server, server.job("kmeans", data=square, k=1), screen)
    width, height = page.locator("#scatter .dots").evaluate(
        """dots => {
          const box = dots.getBBox(), matrix = dots.getScreenCTM();
          return [box.width * matrix.a, box.height * matrix.d];
        }"""
    )
    assert width == pytest.approx(height, rel=0.01)


def test_the_table_is_offered_when_served_and_not_in_a_saved_copy(page, server, jobs, tmp_path):
    visit(page, server, jobs["explanation"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Labelled table").click()
    assert download.value.path().read_text().partition("\n")[0].endswith("cluster,distance")
    (saved := tmp_path / "report.html").write_text(page.content())
    page.goto(saved.as_uri())
    expect(page.locator("h1")).to_contain_text("clusters in 300 rows")
    expect(page.get_by_role("link")).to_have_count(0)
