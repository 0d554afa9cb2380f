import re
import shlex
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


def test_the_command_reference_is_not_stale():
    generated = subprocess.check_output([sys.executable, "-X", "utf8", TOP / "docs/commands.py"], encoding="utf-8")
    assert generated == (TOP / "docs/commands.md").read_text("utf-8")
    assert generated.count("Examples:") == generated.count("### ")


def test_the_readme_opens_with_a_command_and_what_it_really_prints(deftly):
    readme = (TOP / "README.md").read_text("utf-8")
    command = re.search(r"(?m)^uv run deftly (.*)", readme)[1]
    done = deftly(*shlex.split(command), cwd=TOP)
    assert "warning" not in done.stderr
    printed = re.sub(r"[\d,]+ characters, about \d+ tokens", "", done.stdout + done.stderr)
    shown = re.sub(r"[\d,]+ characters, about \d+ tokens", "", re.search(r"(?s)```text\n(.*?)```", readme)[1])
    assert [piece for piece in re.split(r"…|\n| {2,}", shown) if piece.strip() not in printed] == []
