import json
import time

from deftly import Library
from deftly.library.usage import record_use
from deftly.text import columns


def test_the_least_used_descriptions_go_first_and_are_named(write_skill, monkeypatch):
    for name in "abc":
        write_skill(name, name * 20)
    monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", "40")
    record_use("c", "model")
    listing = Library.discover().listing()
    assert listing.text == "- a\n- b\n- c: " + "c" * 20
    assert [found.message.split()[0] for found in listing.diagnostics] == ["`a`", "`b`"]


def test_recent_use_in_claude_code_beats_old_use(write_skill, monkeypatch, home):
    for name in "ab":
        write_skill(name, name * 20)
    monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", "30")
    use = {"a": {"usageCount": 9, "lastUsedAt": 0}, "b": {"usageCount": 2, "lastUsedAt": time.time() * 1000}}
    (home / ".claude.json").write_text(json.dumps({"skillUsage": use}))
    assert Library.discover().listing().described == {"b"}


def test_wide_characters_cost_two(write_skill, monkeypatch):
    write_skill("a", "写周报")
    for budget, text in (("11", "- a: 写周报"), ("10", "- a")):
        monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", budget)
        assert Library.discover().listing().text == text


def test_an_alias_is_shown_only_where_it_works(write_skill):
    write_skill("a", "D", header="name: other")
    write_skill("b", "D", header="name: a")
    assert Library.discover().listing().text == "- a (other): D\n- b: D"


def test_when_the_names_do_not_fit_the_most_used_remain_with_a_count(write_skill):
    names = [f"{number:03}-{'x' * 90}" for number in range(90)]
    for name in names:
        write_skill(name, "y" * 200)
    for name in names[40:]:
        record_use(name, "user")
    record_use(names[-1], "user")
    library = Library.discover()
    listing = library.listing()
    assert names[-1] in listing.described
    assert listing.described < set(names[40:])
    assert listing.text.splitlines()[-1].startswith("90 skills")
    assert "SkillSearch" in listing.text
    assert columns(listing.text) <= listing.budget // 2
    assert len(library.listing(context_window=1_000_000).described) == 90
