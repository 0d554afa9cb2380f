import pytest

from deftly import Library
from deftly.conversation.events import Reattached
from deftly.shell import Shell
from deftly.text import estimate_tokens


def start(**options):
    library = Library.discover(trust=True)
    return library.conversation(shell=Shell(library), **options)


def reattached(conversation):
    return {message.skills[0]: message.text for message in conversation.compacted()[2:]}


def load(conversation, name):
    return conversation.call_tool("Skill", {"skill": name}).messages[0].text


def test_the_listing_returns_and_then_the_skills_newest_first(write_skill):
    for name in "abc":
        write_skill(name)
    conversation = start()
    listing = conversation.user_turn("/a")[0]
    for name in "bca":
        load(conversation, name)
    messages = conversation.compacted()
    assert messages[0] == listing
    assert "no request to run them again" in messages[1].text
    assert [message.text.split("\n")[0] for message in messages[2:]] == [f"### Skill: {name}" for name in "acb"]


@pytest.mark.parametrize("letter", ["x", "汉"])
def test_each_gets_5000_tokens_of_25000_and_losses_are_marked(letter, write_skill):
    names = [f"s{number}" for number in range(6)]
    seen = []
    for name in names:
        write_skill(name, body=letter * 30_000)
    conversation = start(on_event=seen.append)
    for name in names:
        load(conversation, name)
    _, heading, *bodies = conversation.compacted()
    assert Reattached((), tuple(names[:0:-1]), ("s0",)) in seen
    assert heading.text.endswith("loaded too: s0.")
    for body in bodies:
        assert estimate_tokens(body.text.split("\n\n", 1)[1]) == 5_000
        assert "was cut" in body.text


def test_a_small_window_keeps_three_quarters_free(write_skill):
    write_skill("big", body="x" * 30_000)
    conversation = start(context_window=8_000)
    load(conversation, "big")
    assert estimate_tokens(reattached(conversation)["big"]) < 2_010


def test_only_a_skill_that_came_back_whole_counts_as_loaded(write_skill):
    write_skill("small")
    write_skill("big", body="x" * 30_000)
    conversation = start()
    whole = load(conversation, "big")
    load(conversation, "small")
    conversation.compacted()
    assert "already loaded" in load(conversation, "small")
    assert load(conversation, "big") == whole


@pytest.mark.parametrize("body", ["Push $ARGUMENTS.", "Push it.", "Push $ARGUMENTS[0]."])
def test_an_old_request_is_not_reissued_and_the_current_one_is_kept(body, write_skill):
    write_skill("push", body=body)
    conversation = start()
    conversation.user_turn("/push production")
    assert "production" in reattached(conversation)["push"]
    conversation.user_turn("Something else.")
    text = reattached(conversation)["push"]
    assert "Push" in text
    assert "production" not in text
    assert "ARGUMENTS" not in text


def test_the_latest_output_returns_without_running_anything_again(write_skill, project):
    write_skill("count", header="allowed-tools: Bash", body="Run !`echo >> runs; grep -c '' runs` of $ARGUMENTS")
    seen = []
    conversation = start(on_event=seen.append)
    for request in ("/count one", "/count two", "Next."):
        conversation.user_turn(request)
    restored = start()
    restored.restore(seen)
    assert all("Run 2 of" in reattached(each)["count"] for each in (conversation, restored))
    assert (project / "runs").read_text() == "\n\n"


def test_matches_may_be_sent_again(write_skill):
    for number in range(40):
        write_skill(f"filler{number}", description=f"Topic{number} " * 30)
    write_skill("zebra", description="Count the stripes of zebras. " * 10)
    conversation = start(context_window=30_000)

    def is_matched():
        return any(m.kind == "matches" and "zebra" in m.skills for m in conversation.user_turn("count zebra stripes"))

    assert [is_matched(), is_matched()] == [True, False]
    conversation.compacted()
    assert is_matched()
