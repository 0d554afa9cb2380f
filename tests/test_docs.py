import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).parents[1]
PAGES = [*sorted(TOP.glob("*.md")), *sorted(TOP.glob("docs/*.md"))]


def pages(holding):
    chosen = [page for page in PAGES if holding in page.read_text("utf-8")]
    return pytest.mark.parametrize("page", chosen, ids=[page.name for page in chosen])


@pages("```python\n")
def test_python_examples_run(page, project):
    """A page's blocks run in order, as one program, beside the example skills."""
    for place in ("examples/skills", "skills"):
        shutil.copytree(TOP / "examples/skills", project / place)
    program = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8")))
    done = subprocess.run([sys.executable, "-X", "utf8", "-c", program], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pages("](")
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^ *(`{3,}).*?^ *\1|`[^`\n]+`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
