import json

import pytest

from deftly import DeftlyError, Library
from deftly.evals.assertions import check, read_assertion
from deftly.evals.folders import File
from deftly.evals.suite import Query, read_queries, read_tasks
from deftly.skill.triggers import own_prompts


@pytest.fixture
def skill_with(write_skill):
    def write(data, **files):
        content = data if isinstance(data, bytes) else json.dumps(data, indent=1)
        return Library([write_skill("pdf", files={"evals/any.json": content, **files})]).skills[0]

    return write


@pytest.mark.parametrize(
    "data",
    [
        [{"query": "合并", "should_trigger": True}, {"query": "b", "should_trigger": False}],
        [{"prompt": " 合并\n", "shouldTrigger": "yes"}, {"prompt": "b", "should-trigger": 0}],
        {
            "keywords": ["x"],
            "cases": [{"query": "合并", "expected_trigger": True}, {"query": "b", "expected_trigger": False}],
        },
        {"should_trigger": ["合并"], "should_not_trigger": ["b"]},
        {"should_trigger": [{"text": "合并"}], "near_neighbor": [{"text": "b"}]},
        {"triggers": {"positive": ["合并"], "negative": ["b"]}, "evals": [{"prompt": "a task"}]},
        '{"should_trigger": ["合并"],\r\n"should_not_trigger": ["b"]}'.encode("utf-16"),
    ],
)
def test_queries_are_read_as_authors_write_them(skill_with, data):
    skill = skill_with(data)
    assert read_queries(skill) == ([Query("合并", True), Query("b", False)], [])
    assert "合并" in map(str.strip, own_prompts(skill.folder))
    assert "b" not in own_prompts(skill.folder)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"query": "a", "should_trigger": True}, {"query": "b"}], r'any.json:7: "b" needs "should_trigger"'),
        ([{"query": "a", "should_trigger": "maybe"}], "true or false"),
        ([{"qeury": "a", "should_trigger": True}], "no request"),
        ([{"query": "a", "should_trigger": True}, {"qeury": "b", "shuld_trigger": True}], "Entry 2 has no request"),
        ({"should_trigger": ["a"], "should_not_trigger": ["a"]}, "as firing and as not firing"),
        ([], "no trigger queries"),
        (b'[{"query": "a",}]', "not valid JSON"),
    ],
)
def test_a_slip_in_a_query_file_is_an_error(skill_with, data, message):
    with pytest.raises(DeftlyError, match=message):
        read_queries(skill_with(data))


def test_a_repeated_query_counts_once(skill_with):
    queries, diagnostics = read_queries(skill_with({"should_trigger": ["a", "a"]}))
    assert (len(queries), [found.code for found in diagnostics]) == (1, ["repeated-query"])


def test_a_task_that_should_not_fire_the_skill_is_only_a_query(skill_with):
    skill = skill_with({"evals": [{"prompt": "a"}, {"prompt": "b", "should_trigger": False, "expected_output": "x"}]})
    assert set(read_queries(skill)[0]) == {Query("a", True), Query("b", False)}
    assert [task.prompt for task in read_tasks(skill)] == ["a"]


def test_tasks_stand_in_for_missing_queries(skill_with):
    queries, diagnostics = read_queries(skill_with({"evals": [{"prompt": "a"}]}))
    assert (queries, diagnostics[0].code) == ([Query("a", True)], "no-trigger-queries")


@pytest.mark.parametrize(
    "data",
    [
        {"skill_name": "pdf", "evals": [{"id": 1, "prompt": "a", "expectations": ["It works"], "files": []}]},
        {"evals": [{"id": "1", "prompt": "a", "expected_output": "x", "assertions": ["It works"]}]},
        [{"id": "basic", "prompt": "a", "assertions": [{"id": "1.1", "text": "It works"}]}],
        {"evals": [{"prompt": "a", "assertions": [{"name": "n", "description": "It works", "type": "quality"}]}]},
        {"evals": [{"prompt": "a", "assertions": [{"text": "It works", "type": "contains"}]}]},
        {"evals": [{"prompt": "a", "expected_output": "It works"}]},
        [{"query": "a", "expected_behavior": "It works"}],
    ],
)
def test_tasks_are_read_as_authors_write_them(skill_with, data):
    (task,) = read_tasks(skill_with(data))
    assert (task.id, task.prompt) == (1, "a")
    assert [(each.kind, each.text) for each in task.assertions] == [("statement", "It works")]


def test_inputs_take_the_name_that_the_prompt_uses(skill_with):
    tasks = [{"prompt": prompt, "files": ["evals/files/a.csv"]} for prompt in ("sum a.csv", "sum evals/files/a.csv")]
    skill = skill_with({"evals": tasks}, **{"evals/files/a.csv": "1"})
    assert [list(task.files) for task in read_tasks(skill)] == [["a.csv"], ["evals/files/a.csv"]]


@pytest.mark.parametrize("wanted", ["../../../notes.txt", "missing.csv", "evals/any.json", "evals", "link"])
def test_an_input_cannot_be_a_users_file_or_the_answers(skill_with, project, wanted):
    (project / "notes.txt").write_text("private")
    skill = skill_with({"evals": [{"prompt": "a", "files": [wanted]}]})
    (skill.folder / "link").symlink_to(project / "notes.txt")
    with pytest.raises(DeftlyError, match=f"Task 1: its input {wanted}"):
        read_tasks(skill)


def test_tasks_are_chosen_by_id_or_name(skill_with):
    skill = skill_with({"evals": [{"id": 7, "prompt": "a"}, {"id": 9, "name": "big", "prompt": "b"}]})
    assert [task.id for task in read_tasks(skill, only=["big"])] == [9]
    with pytest.raises(DeftlyError, match="no task 8"):
        read_tasks(skill, only=["7", "8"])


@pytest.mark.parametrize(
    ("written", "passed"),
    [
        ({"file": "out/*.csv"}, True),
        ({"type": "file_exists", "path": "./out/b.csv"}, False),
        ({"file": "junk", "absent": True}, True),
        ({"file": "out/a.csv", "pattern": "^total,5$"}, True),
        ({"file": "out/b.csv", "contains": "error", "absent": True}, False),
        ({"type": "contains", "value": "$5 (net)"}, True),
        ({"type": "not_contains", "value": 5}, False),
        ({"type": "regex", "pattern": r"\d{3}"}, False),
    ],
)
def test_code_decides_files_and_patterns(written, passed):
    grade = check(read_assertion(written), "It is $5 (net).", {"out/a.csv": File(b"x\r\ntotal,5\r\n")})
    assert grade.passed is passed
    assert grade.evidence


@pytest.mark.parametrize("written", [{"pattern": "("}, {}, 3, "", {"contains": ["a"]}, {"script": "x", "status": "0"}])
def test_an_unreadable_assertion_is_an_error(skill_with, written):
    with pytest.raises(DeftlyError, match=r"any\.json:\d+: Task 1"):
        read_tasks(skill_with({"evals": [{"prompt": "a", "assertions": [written]}]}))
