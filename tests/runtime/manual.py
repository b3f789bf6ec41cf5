"""The manual's examples, so that tests can run them as they are written."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    (code,) = (block for block in blocks if containing in block)
    return code
