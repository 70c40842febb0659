"""Takes pictures of the page as it shows examples/orders.py. It needs Chromium on PATH."""

import argparse
import shutil
import sys
import time
from pathlib import Path

from rainband.actors import LocalCluster, submit
from rainband.actors.console.commands.loading import load

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from web import chromium, server

EXAMPLE = Path(__file__).parent / "examples" / "orders.py"
MOODS = {"healthy": "", "backpressured": "--slow", "failing": "--failing"}


def photograph(page, folder, mood):
    page.get_by_role("button", name="Start sampling").click()
    page.locator("#sample td").first.wait_for()
    page.get_by_role("button", name="Stop sampling").click()
    if page.locator("#errors summary").count():
        page.locator("#errors summary").first.click()
    page.mouse.move(0, 0)
    page.evaluate("scrollTo(0, 0)")
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        charts = page.locator("#charts").bounding_box()
        top = {"x": 0, "y": 0, "width": 1280, "height": charts["y"] + charts["height"] + 11}
        page.screenshot(path=folder / f"{mood}-{theme}.png", full_page=True, clip=top)
        page.screenshot(path=folder / f"{mood}-{theme}-whole.png", full_page=True)
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 390, "height": 844})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    page.screenshot(path=folder / f"{mood}-phone.png", full_page=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=45, help="how long each runs first")
    parser.add_argument("--only", choices=MOODS)
    given = parser.parse_args()
    if not shutil.which("chromium"):
        sys.exit("There is no chromium on PATH.")
    given.folder.mkdir(parents=True, exist_ok=True)
    with LocalCluster(nodes=2), server() as port, chromium() as browser:
        for mood in [given.only] if given.only else MOODS:
            with submit(load(str(EXAMPLE), tuple(MOODS[mood].split()))) as handle:
                time.sleep(given.seconds)  # for the charts to fill
                page = browser.new_page(viewport={"width": 1280, "height": 900})
                page.on("pageerror", lambda error: print(error.stack, file=sys.stderr))
                page.goto(f"http://127.0.0.1:{port}/")
                photograph(page, given.folder, mood)
                page.close()
                handle.kill(drain=False)
            print(f"{mood}: {given.folder}/{mood}-*.png")


if __name__ == "__main__":
    main()
