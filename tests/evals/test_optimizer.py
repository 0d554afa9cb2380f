import codecs
import json
import re

import pytest
from loopback import call, failure

from deftly import Library
from deftly.evals.optimizer import split_queries
from deftly.evals.suite import Query
from deftly.skill.editing import scalar, with_field

FIRE = [f"{verb} report {number}" for number in range(5) for verb in ("merge", "split")]
STAY_OUT = [f"print report {number}" for number in range(5)]
SPLIT = split_queries([Query(text, text in FIRE) for text in FIRE + STAY_OUT])


@pytest.fixture
def rewriting(serve):
    """A model that loads `pdf` when its description has the request's first word, and offers these rewrites in turn."""

    def start(*rewrites):
        waiting = list(rewrites)

        def model(request):
            if not request.tools:
                return json.dumps({"description": waiting.pop(0)}) if waiting else "I have run out."
            description = re.search("^- pdf: (.*)", request.text, re.MULTILINE)[1]
            verb = request.last.splitlines()[-1].split()[0]
            return call("Skill", skill="pdf") if verb in description else "No."

        return serve(model)

    return start


def optimize(cli, *options):
    return cli("optimize", "pdf", "--runs", 1, "--json", *options)


def test_it_chooses_on_one_split_and_reports_on_another(cli, pdf, rewriting):
    folder = pdf(FIRE, STAY_OUT, description="Can merge.")
    before = (folder / "SKILL.md").read_bytes()
    server = rewriting("Can merge, split and print.", "Can merge and split.")
    done = optimize(cli)
    assert (done.exit_code, done.json["description"], len(done.json["history"])) == (0, "Can merge and split.", 3)
    assert (done.json["held_out"]["after"]["recall"]["count"], done.json["held_out"]["after"]["recall"]["total"]) == (
        4,
        4,
    )
    rewrites = [number for number, request in enumerate(server.requests) if not request.tools]
    until_chosen = server.requests[: rewrites[-1] + len(SPLIT.choosing) + 1]
    assert not any(query.text in request.text for query in SPLIT.held_out for request in until_chosen)
    assert "Can merge, split and print." in server.requests[rewrites[-1]].text
    assert (folder / "SKILL.md").read_bytes() == before

    paid = len(server.requests)
    assert "+ Can merge and split." in cli("optimize", "pdf", "--runs", 1, "--apply").stdout
    assert (folder / "SKILL.md").read_bytes() == before.replace(b"Can merge.", b"Can merge and split.")
    assert len(server.requests) == paid
    assert optimize(cli).json["earlier_descriptions"] == ["Can merge."]


def test_a_long_or_repeated_rewrite_is_sent_back(cli, pdf, rewriting):
    pdf(FIRE, STAY_OUT, description="Can merge.")
    server = rewriting("merge split " * 100, "can  MERGE", "Can merge and split.")
    assert [attempt["description"] for attempt in optimize(cli).json["history"]] == [
        "Can merge.",
        "Can merge and split.",
    ]
    told = [request.last for request in server.requests if not request.tools]
    assert "1,199 characters" in told[1] and "tried already" in told[2]


def test_a_rewrite_that_takes_a_neighbours_requests_is_turned_down(cli, pdf, write_skill, rewriting):
    pdf(FIRE, STAY_OUT, description="Can merge.")
    write_skill("sign", "Signs.", files={"evals/triggers.json": '{"should_trigger": ["sign my lease"]}'})
    rewriting("Can merge, split and sign.", "Can merge and split.")
    done = optimize(cli)
    assert done.json["history"][1]["neighbours_lose"] == ["sign: sign my lease"]
    assert done.json["description"] == "Can merge and split."


def test_a_rewrite_that_is_no_better_is_not_applied(cli, pdf, rewriting):
    folder = pdf(FIRE, STAY_OUT, description="Can merge.")
    rewriting("Will merge.")
    done = optimize(cli, "--apply", "--rounds", 1)
    assert (done.exit_code, done.json["changed"], done.json["applied"]) == (0, False, False)
    assert "Can merge." in (folder / "SKILL.md").read_text()


def test_a_rewrite_that_gets_fewer_held_out_queries_right_is_not_applied(cli, pdf, serve):
    folder, unseen = pdf(FIRE, STAY_OUT, description="Old."), next(q.text for q in SPLIT.held_out if q.should_trigger)
    missed_before = next(query.text for query in SPLIT.choosing if query.should_trigger)

    def model(request):
        if not request.tools:
            return '{"description": "New."}'
        query, missed = request.last.splitlines()[-1], unseen if "New." in request.text else missed_before
        return call("Skill", skill="pdf") if query in FIRE and query != missed else "No."

    serve(model)
    done = optimize(cli, "--apply")
    assert (done.exit_code, done.json["description"], done.json["applied"]) == (1, "New.", False)
    assert "Old." in (folder / "SKILL.md").read_text()


def test_malformed_rewrites_are_errors(cli, pdf, rewriting):
    pdf(FIRE, STAY_OUT, description="Can merge.")
    rewriting()
    done = optimize(cli, "--rounds", 1)
    assert (done.exit_code, done.json["history"][1]["right"]) == (2, None)
    assert "malformed" in done.json["history"][1]["error"]


@pytest.mark.parametrize(
    ("reply", "message"), [("No tools for me.", "even when asked"), (failure(400), "not be scored")]
)
def test_it_does_not_chase_a_false_zero(cli, pdf, serve, reply, message):
    pdf(FIRE, STAY_OUT)
    server = serve(lambda _: reply)
    done = optimize(cli)
    assert done.exit_code == 2
    assert message in done.stderr
    assert all(request.tools for request in server.requests)


def test_too_few_queries_cannot_be_split(cli, pdf):
    pdf(FIRE, STAY_OUT[:1])
    assert "at least two of each" in optimize(cli).stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("description: Old # a note\nname: x", "description: {} # a note\nname: x"),
        (
            "name: x\ndescription: >-\n  Old\n\n  more\n\n# about it\nlicense: MIT",
            "name: x\ndescription: {}\n\n# about it\nlicense: MIT",
        ),
        ('description: "Old # in quotes"', "description: {}"),
        ("description:\n  Old\n  more", "description: {}"),
        ("description: Use when: broken\nversion: 1.10", "description: {}\nversion: 1.10"),
        ("name: x", "description: {}\nname: x"),
    ],
)
@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_BE, "utf-16-be", "\r\n")],
)
def test_applying_changes_that_field_and_no_other_byte(old, new, mark, encoding, line_end):
    def file(header):
        return mark + f"---\n{header}\n---\n\ndescription: 正文  \n".replace("\n", line_end).encode(encoding)

    value = scalar('合并: "PDF" #1')
    assert with_field(file(old), "SKILL.md", "description", value) == file(new.format(value))


@pytest.mark.parametrize(
    "text", ["yes", "Use when: x", "- a", "a #1", "'quoted' text", "2026-01-02", "back\\slash 😀", "Plain, it's."]
)
def test_any_description_reads_back_as_written(write_skill, text):
    folder = write_skill("pdf", scalar(text))
    library = Library([folder])
    assert (library.skills[0].description, library.diagnostics) == (text, [])
