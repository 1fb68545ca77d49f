"""Plays the demo's story in Chromium, and writes the README's pictures: `python -m benchmarks.screenshots`."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright

IMAGES = Path(__file__).parents[1] / "docs" / "images"
MOST_BYTES = 200_000


@contextmanager
def demo() -> Iterator[list[str]]:
    """Runs the demo on a free port. Gives the buyer's sign-in link, then the seller's."""
    command = [sys.executable, "-m", "marketplace", "demo", "--port", "0"]
    with TemporaryDirectory() as folder:
        env = environ | {"DRIVETHRU_DATA_DIR": folder}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            try:
                printed = (link for line in server.stdout for link in re.findall(r"http\S+/login/\S+", line))
                yield [next(printed), next(printed)]
            finally:
                server.terminate()


def save(page: Page, name: str, *, full_page: bool = True) -> None:
    page.mouse.move(0, 0)
    page.evaluate("document.querySelector('.demo').hidden = true; scrollTo(0, 0)")
    # Left sticky, the message box would cover the middle of a picture that is taller than the window.
    page.locator("#composer").evaluate_all("all => all.forEach(each => each.style.position = 'static')")
    path = IMAGES / f"{name}.png"
    size = len(page.screenshot(path=path, full_page=full_page, animations="disabled"))
    if size > MOST_BYTES:
        sys.exit(f"{path} is {size:,} bytes. Keep it under {MOST_BYTES:,}.")
    print(f"{path}: {size:,} bytes")


def play(buyer: Page, seller: Page) -> None:
    site = buyer.url
    save(buyer, "directory")

    buyer.goto(f"{site}agents/acme/concierge/playground")
    buyer.get_by_role("button", name="Order 100 safety vests").click()
    buyer.get_by_role("button", name="Approve").click()
    seller.goto(f"{site}inbox/")
    seller.get_by_role("button", name="Approve").click()
    expect(buyer.locator("#thread")).to_contain_text("is waiting for your answer")
    buyer.get_by_label("Backorder the rest").check()
    save(buyer, "question")

    buyer.get_by_role("button", name="Send answer").click()
    expect(buyer.locator("#thread")).to_contain_text("Order 1042 placed")
    buyer.get_by_role("link", name="View trace").click()
    buyer.wait_for_load_state()
    buyer.locator(".call-row", has_text="place_order").click()
    buyer.locator("body[data-live=on]").wait_for()
    save(buyer, "trace")

    buyer.goto(f"{site}spending/")
    save(buyer, "spending")

    buyer.goto(f"{site}spending/rules/?who=acme/purchasing&supplier=northwind/orders&amount=3500")
    buyer.set_viewport_size({"width": 1200, "height": 1000})
    save(buyer, "spending-rules", full_page=False)


def main() -> None:
    IMAGES.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=30_000)
    with demo() as links, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        buyer, seller = (browser.new_page(viewport={"width": 1200, "height": 860}, color_scheme="light") for _ in links)
        buyer.goto(links[0])
        seller.goto(links[1])
        play(buyer, seller)


if __name__ == "__main__":
    main()
