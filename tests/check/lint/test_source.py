from hypothesis import given
from hypothesis import strategies as st

from deftly.check.lint.source import Source
from deftly.skill import Origin, Skill
from deftly.skill.document import parse_document

LINES = ["```", "```py", "  ```", "````", "~~~", "", "- X", "a `X` X", "``X ` X``", "    X `X`", "> X", "<!-- X -->"]


@given(st.lists(st.sampled_from(LINES), max_size=12))
def test_reading_one_line_alone_agrees_with_parsing_the_whole_body(lines):
    body = "Start.\n" + "\n".join(line if "`X" not in line or line[0] != " " else "a\n" + line for line in lines)
    source = Source(Skill("s", "SKILL.md", Origin(".", "given"), ""), parse_document(body, "SKILL.md"))
    for offset in (offset for offset, character in enumerate(body) if character == "X"):
        region = source.regions.at(offset)
        assert source.kind_at(offset) == (region.kind if region else "prose")
