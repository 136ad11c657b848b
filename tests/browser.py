"""Opens one of our pages in Chromium, with no network, and runs a script in it."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needed = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


def visit(page, script, scratch, *more_flags):
    """What the script puts into its object `seen`."""
    source, visited = page.read_text(encoding="utf-8"), scratch / "visited.html"
    assert not re.search(r"https?:", source)
    shown = 'Object.assign(document.createElement("pre"), { textContent: JSON.stringify(seen) })'
    body = f"const seen = {{}}; {script}; document.body.replaceChildren({shown});"
    added = f'<script>addEventListener("load", () => {{ {body} }});</script></body>'
    visited.write_text(source.replace("</body>", added), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={scratch / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium refuses its sandbox to root.
    command = [CHROMIUM, *flags, *more_flags, "--dump-dom", visited.as_uri()]
    dumped = subprocess.run(command, capture_output=True, text=True, timeout=240).stdout
    return json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", dumped)[1]))


@contextlib.contextmanager
def opened(page, profile, **options):
    """Yields a tab that shows the page, for real keys and clicks. `tab.context` opens more tabs."""
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            profile, executable_path=CHROMIUM, args=flags, **options
        )
        with contextlib.closing(browser):
            tab = browser.new_page()
            tab.goto(page.as_uri())
            yield tab
