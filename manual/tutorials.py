"""Run the tutorials' commands, and write what they print back into the pages.

A page's `console` blocks run in order, in one shell. A picture whose title names an HTML file that
they made, such as `![Alt](../images/log.png "results/report.html#verdict")`, is a view of it.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/tutorials/*.md"))

_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.S | re.M)
_STEP = re.compile(r"^\$ ([^\n]*<<'END'\n.*?^END$|.*?(?<!\\)$)\n(.*?)(?=^\$ |\Z)", re.S | re.M)
_PICTURE = re.compile(r'!\[[^]]*\]\((\S+) "([^"#]+)#?([^"]*)"\)')
_PORT, _BREAK = "5001", "\x1e"


def steps(page: Path) -> list[tuple[str, str]]:
    """Each command, and what the page says that it prints."""
    return [step for block in _BLOCK.findall(page.read_text()) for step in _STEP.findall(block)]


def pictures(page: Path) -> list[tuple[str, str, str]]:
    """Each picture's file, the HTML file that it shows, and the id of its first element."""
    return _PICTURE.findall(page.read_text())


def run(page: Path, folder: Path, programs: Path = Path(sys.executable).parent) -> list[str]:
    """What each command prints on stdout, with paths relative to the folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    commands = (command.replace(_PORT, port) for command, _ in steps(page))
    script = "set -e; trap 'jobs -p | xargs -r kill' EXIT\n" + "".join(
        f"{command}\nprintf '{_BREAK}'\n" for command in commands
    )
    env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "100"}
    done = subprocess.run(["bash", "-c", script], cwd=folder, env=env, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"A command of {page.name} failed:\n{done.stderr.decode()[-3000:]}")
    printed = _relative(done.stdout.decode(), folder).replace(f":{port}", f":{_PORT}")
    outputs = printed.split(_BREAK)[:-1]
    return ["".join(f"{line.rstrip()}\n" for line in text.splitlines()) for text in outputs]


def refresh(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _rewrite(page, iter(run(page, Path(folder))))
        for picture, html, anchor in pictures(page):
            _photograph(
                _relative(Path(folder, html).read_text(), Path(folder)),
                anchor,
                page.parent / picture,
            )


def _relative(text: str, folder: Path) -> str:
    """Each tutorial works in a folder of its own, inside this one."""
    return re.sub(re.escape(str(folder.resolve())) + r"/(\w+/)?", "", text)


def _rewrite(page: Path, outputs: Iterator[str]) -> None:
    def rewritten(block: re.Match[str]) -> str:
        return _STEP.sub(lambda step: f"$ {step[1]}\n{next(outputs)}", block[0])

    page.write_text(_BLOCK.sub(rewritten, page.read_text()))


def _photograph(html: str, anchor: str, picture: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 860, "height": 640})
        tab.set_content(html)
        if anchor:
            tab.locator(f"#{anchor}").evaluate("element => element.scrollIntoView()")
        tab.screenshot(path=picture)


if __name__ == "__main__":
    for page in PAGES:
        if not sys.argv[1:] or page.stem in sys.argv[1:]:
            refresh(page)
    readme, printed = ROOT / "README.md", dict(steps(ROOT / "docs/tutorials/log.md"))
    _rewrite(readme, (printed[command] for command, _ in steps(readme)))
