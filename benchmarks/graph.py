"""Draw docs/images/graph.png. It needs `pip install kedro-viz`, and Chromium.

python -m benchmarks.graph
"""

import shutil
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import Route, sync_playwright

from benchmarks.servers import started
from unskew.files import write_text
from unskew.ops.scaffold import kedro_files

_PICTURE = Path(__file__).parents[1] / "docs/images/graph.png"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_ONLY_THE_CHART = """
body * { visibility: hidden !important }
.pipeline-flowchart, .pipeline-flowchart * { visibility: visible !important }
"""
_EXPERIMENT = """\
shop:
  source:
    files: {log: log.csv, random: random.csv, user: user, item: item, label: click}
  task: debiasing
  split: {validation: 0.1, test: 0.7}
  seeds: 1
  methods: [naive, res-dr, auto]
  refit: true
"""


def draw(address: str) -> None:
    def only_the_graph(route: Route) -> None:
        """The page also asks for fonts, and for Kedro-Viz's latest version."""
        own = route.request.url.startswith(address) and "/api/version" not in route.request.url
        route.continue_() if own else route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        page = browser.new_page(viewport={"width": 1700, "height": 2700})
        page.set_default_timeout(180_000)
        page.route("**/*", only_the_graph)
        page.add_init_script("""localStorage.KedroViz = '{"theme": "light"}'""")
        page.goto(f"{address}/?pid=shop&expandAllPipelines=true&types=nodes,datasets")
        page.wait_for_selector(".pipeline-node--task")
        page.wait_for_timeout(5000)  # until the graph has slid into place
        shot = page.locator(".pipeline-flowchart").screenshot(style=_ONLY_THE_CHART)
    picture = Image.open(BytesIO(shot)).convert("L")
    drawn = picture.crop(ImageOps.invert(picture).getbbox())
    ImageOps.expand(drawn, 20, "white").quantize(16).save(_PICTURE, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (kedro_files() | {"conf/base/experiments/shop.yml": _EXPERIMENT}).items():
            write_text(Path(folder, name), text)
        with started([sys.executable, "-m", "kedro_viz.server", "."], Path(folder)) as (address, _):
            draw(address)
