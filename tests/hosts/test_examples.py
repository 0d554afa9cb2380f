import runpy
import sys
from pathlib import Path

import pytest
from loopback import Loopback, Reply

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("example", ["anthropic_loop.py", "openai_loop.py"])
def test_a_hand_written_loop_loads_skills(example, write_skill, monkeypatch, capsys):
    folder = write_skill("pdf", "Merge PDFs.", "PDF-BODY $ARGUMENTS").parent
    calls = Reply(calls=(("Skill", {"skill": "pdf"}), ("Skill", {"skill": "missing"})))
    with Loopback([calls, "Merged.", "Again."]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", [example, str(folder), "scripted", "merge these", "/pdf b.pdf"])
        runpy.run_path(str(EXAMPLES / example))
    first, second, third = server.requests
    assert capsys.readouterr().out == "Merged.\nAgain.\n"
    assert (first.tools, first.last[-18:]) == (["Skill", "SkillSearch"], "- pdf: Merge PDFs.")
    assert [part.kind for part in second.parts[-3:]] == ["result", "result", "user"]
    assert "PDF-BODY" in second.last
    assert third.parts[: len(second.parts)] == second.parts
    assert third.last.endswith("PDF-BODY b.pdf")
