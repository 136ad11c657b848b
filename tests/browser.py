"""Opens one of our pages in Chromium, with no network, and runs a script in it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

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
