"""Make docs/report.png from the demo's report. It needs Chromium on PATH, and looks best with the font Inter.

pip install -e . playwright pillow
python scripts/make_screenshot.py
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from barnowl.lab.demo import run_demo

TARGET = Path(__file__).parent.parent / "docs" / "report.png"
VIEWPORT = {"width": 1360, "height": 600}  # the page is taller, and is taken whole


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run_demo(folder)
        flags = ["--disable-background-networking", "--disable-lcd-text"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport=VIEWPORT, color_scheme="dark")
        page.goto(Path(folder, "report.html").as_uri())
        page.wait_for_selector("#timeline .marker")
        image = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(TARGET, optimize=True)  # a third of the size
    print(f"{TARGET.name}: {TARGET.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
