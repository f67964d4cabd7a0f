"""The machine's own Chromium, which may look up no host."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        with closing(playwright.chromium.launch(executable_path=CHROMIUM, args=flags)) as browser:
            yield browser
