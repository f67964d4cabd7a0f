from . import PAGES
from .markdown import ROOT

for name, page in PAGES.items():
    (ROOT / "docs" / "reference" / name).write_text(page(), encoding="utf-8")
    print(f"Wrote docs/reference/{name}")
