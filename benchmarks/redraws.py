"""How long a page takes to redraw, in Chromium, after a knob that needs no inference is turned.

The time runs from the key or click until Streamlit's script has ended and the browser has drawn a frame.
"""

import sys
from statistics import median
from urllib.parse import urljoin

from browser import chromium, launched
from playwright.sync_api import Page

LINKS = (
    *("gateway?lab=Limiters", "gateway?lab=Noisy tenant", "gateway?lab=Routing", "credits?lab=Ledger"),
    *("safety?lab=Threshold", "privacy", "cache?lab=Trade-off", "cache?lab=Replay"),
    *("estimator?lab=Fleet", "estimator?lab=Training", "cluster", "training?lab=Checkpoints"),
    *("evaluation?lab=Compare", "evaluation?lab=False alarms"),
)
_WATCH = """() => {
  const app = document.querySelector('[data-testid=stApp]'), times = window.redraw = {};
  addEventListener('keydown', () => times.pressed = performance.now(), {once: true, capture: true});
  new MutationObserver((_, observer) => {
    if (app.dataset.testScriptState != 'notRunning') return times.sent ??= performance.now();
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => times.drawn = performance.now()));
  }).observe(app, {attributeFilter: ['data-test-script-state']});
}"""


def turn(page: Page, key: str) -> tuple[float, float]:
    """Milliseconds from the key, and from when the widget told the server: a slider waits for more keys."""
    page.get_by_test_id("stSidebar").get_by_role("slider").first.focus()
    page.evaluate(_WATCH)
    page.keyboard.press(key)
    page.wait_for_function("redraw.drawn", polling=500)
    times = page.evaluate("redraw")
    return times["drawn"] - times["pressed"], times["drawn"] - times["sent"]


if __name__ == "__main__":
    with chromium() as browser, launched(browser, "estimator", usable=".wb-callout") as (page, _, _):
        for link in sys.argv[1:] or LINKS:
            page.goto(urljoin(page.url, link))
            page.get_by_text("In an interview").first.wait_for()
            page.locator(".wb-recorded").first.wait_for(state="detached")
            page.get_by_text("In an interview").first.wait_for()
            page.wait_for_timeout(3000)
            if page.get_by_test_id("stSidebar").get_by_role("slider").count():
                whole, ours = zip(*(turn(page, key) for key in ["ArrowRight", "ArrowLeft"] * 3), strict=True)
                print(
                    f"{link:30} {median(whole):5.0f} ms, {median(ours):5.0f} ms after the slider's wait",
                    flush=True,
                )
