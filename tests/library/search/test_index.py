import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deftly.library.search import Index


def anyone(skill):
    return True


def names(matches):
    return [match.skill.name for match in matches]


@pytest.fixture(params=[0, 300], ids=["4 skills", "304 skills"])
def index(request, library_of):
    return Index(library_of(request.param))


def test_a_plain_request_finds_its_skill_as_the_clear_winner(index):
    for request, name in {
        "merge two PDFs": "pdf",
        "合并两个 PDF": "pdf",
        "pdf": "pdf",
        "Thanks! Now summarise this pull request": "pr-summary",
        "what's the weather forecast in Paris tomorrow?": "forecast",
        "明天北京天气怎么样": "forecast",
        "帮我整理一下今天的会议纪要": "minutes",
        "organize the meeting minutes": "minutes",
    }.items():
        assert names(index.search(request, 1, anyone)) == [name], request
        assert names(index.fitting(request, 25, anyone))[0] == name, request
        assert index.clear_winner(request, anyone).skill.name == name, request


def test_nothing_fits_small_talk_or_an_uncovered_task(index):
    for request in ("", "?!", "thanks", "continue", "谢谢", "继续", "use it again", "What is the capital of Peru?"):
        assert index.fitting(request, 25, anyone) == [], request
        assert index.clear_winner(request, anyone) is None, request


def test_a_follow_up_fits_nothing_though_a_skill_has_its_words(write_skill, library_of):
    write_skill("launch", "Ship a release once it looks good, or revert it. 开始发布，或撤销刚才的发布。")
    index = Index(library_of(300))
    for request in ("looks good, ship it", "yes, revert that", "ok go on", "可以，开始吧", "撤销刚才的"):
        assert index.fitting(request, 25, anyone) == [], request
    assert names(index.fitting("looks good, ship the release", 25, anyone)) == ["launch"]


def test_a_word_that_only_shares_a_stem_with_small_talk_still_fits(write_skill, library_of):
    write_skill("excel", "Edit Excel workbooks.")
    index = Index(library_of())
    assert names(index.fitting("excel", 25, anyone)) == ["excel"]
    assert index.fitting("excellent", 25, anyone) == []


def test_terms_in_one_passage_count_for_more_than_scattered_ones(write_skill, library_of):
    padding = "lorem " * 200
    write_skill("a", "Notes.", f"quokka {padding} wombat {padding}")
    write_skill("b", "Notes.", f"quokka lorem wombat {padding} {padding}")
    assert names(Index(library_of()).search("quokka wombat", 2, anyone)) == ["b", "a"]


def test_one_shared_word_makes_no_winner(index):
    assert names(index.search("split the bill between four people", 1, anyone)) == ["pdf"]
    assert index.clear_winner("split the bill between four people", anyone) is None


def test_equals_make_no_winner(library_of):
    index = Index(library_of(200))
    assert sorted(names(index.fitting("deploy kafka", 2, anyone))) == ["kafka-deploy-0", "kafka-deploy-100"]
    assert index.clear_winner("deploy kafka", anyone) is None


def test_libraries_of_one_and_none(library_of):
    index = Index([skill for skill in library_of() if skill.name == "pdf"])
    assert index.clear_winner("merge these PDF files", anyone).skill.name == "pdf"
    assert index.fitting("book a table for dinner on Friday", 5, anyone) == []
    assert Index([]).search("pdf", 5, anyone) == []


def test_a_description_counts_for_more_than_a_body(write_skill, library_of):
    write_skill("aside", "Tidy folders.", "This can also make a sonnet.")
    write_skill("verse", "Compose a sonnet.")
    assert names(Index(library_of()).search("sonnets", 5, anyone)) == ["verse", "aside"]


def test_word_order_counts(write_skill, library_of):
    write_skill("a", "Turn speech to text.")
    write_skill("b", "Turn text to speech.")
    index = Index(library_of())
    assert names(index.search("text to speech", 1, anyone)) == ["b"]
    assert names(index.search("speech to text", 1, anyone)) == ["a"]


def test_filtered_skills_give_way_to_others(library_of):
    index = Index(library_of(300))
    found = index.search("deploy a service", 5, lambda skill: skill.name.startswith("svelte-audit"))
    assert sorted(names(found)) == ["svelte-audit-199", "svelte-audit-299", "svelte-audit-99"]
    assert "pdf" not in names(index.fitting("merge two PDFs", 5, lambda skill: skill.name != "pdf"))


def test_asking_for_more_never_changes_the_first(library_of):
    index = Index(library_of(300))
    everything = index.search("monitor the redis service", 10**30, anyone)
    assert len(set(names(everything))) == len(everything) == 300
    assert [match.score for match in everything] == sorted((match.score for match in everything), reverse=True)
    for k in (0, 1, 40, 41, 120):
        assert index.search("monitor the redis service", k, anyone) == everything[:k]


def test_own_prompts_find_a_skill_unless_it_is_held_out(write_skill, library_of, tmp_path):
    prompts = [
        {"query": "my sourdough will not rise", "should_trigger": True},
        {"query": "brew", "should_trigger": False},
    ]
    write_skill("baking", "Troubleshoot bread.", files={"evals/triggers.json": json.dumps(prompts)})
    skills, store = library_of(), tmp_path / "store"
    for _ in range(2):
        assert Index(skills, store, held_out=["baking"]).search("sourdough", 5, anyone) == []
        assert names(Index(skills, store).fitting("sourdough not rising", 5, anyone)) == ["baking"]
    assert Index(skills, store).search("brew", 5, anyone) == []


def test_matched_words_are_the_requests_own(library_of):
    skills = library_of()
    pdf = next(skill for skill in skills if skill.name == "pdf")
    assert Index(skills).matched_words("Merging the zebra PDFs, 表格", pdf) == ["merging", "pdfs", "表格"]


def test_a_skill_whose_file_has_gone_is_still_found_by_its_header(library_of):
    skills = library_of()
    for skill in skills:
        skill.path.unlink()
    assert names(Index(skills).search("merge PDFs", 1, anyone)) == ["pdf"]


def test_the_request_is_found_at_either_end_of_a_long_paste(index):
    paste = " ".join(f"w{number}" for number in range(150_000))
    for request in (f"merge these PDF files: {paste}", f"{paste} Now merge these PDF files"):
        assert names(index.search(request, 1, anyone)) == ["pdf"]


def test_a_request_is_never_query_syntax(library_of):
    index = Index(library_of())

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(st.text() | st.sampled_from(['name:"', "NOT -", "(* OR [a TO", "/.*/", "\ud800", "^2~", "ppt"]))
    def check(noise):
        assert "pdf" in names(index.search(f"{noise} pdf", 5, anyone))
        index.clear_winner(noise, anyone)

    check()


def test_threads_get_the_same_answers(library_of):
    index = Index(library_of(100))
    requests = ["merge PDFs", "deploy kafka", "会议纪要", "audit redis"] * 10
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda request: index.search(request, 5, anyone), requests))
    assert together == [index.search(request, 5, anyone) for request in requests]
