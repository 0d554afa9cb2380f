import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deftly.library.search import terms
from deftly.library.search.vocabulary import COMMON, FILLER, SMALL_TALK
from deftly.library.search.words import words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Merge the two PDFs!", ["merg", "two", "pdf"]),
        ("report.docx → snake_case—dash ⚠️", ["report", "docx", "snake", "case", "dash"]),
        ("合并文件PDF，图", ["合并", "并文", "文件", "pdf", "图"]),
        ("我的文件", ["文件"]),
        ("C++, C# and .NET at example.net", ["cpp", "csharp", "dotnet", "net", "exampl", "net"]),
        ("lone\ud800surrogate\0null é", ["lone", "surrog", "null", "e"]),
        ("x" * 500, []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("queries", "querying"),
        ("GPUs", "gpu"),
        ("summarise", "summarized"),
        ("analysing", "analyze"),
        ("Résumé", "resume"),
        (unicodedata.normalize("NFD", "café 한국어"), "CAFÉ 한국어"),
        ("ＰＤＦ", "pdf"),
        ("Справочники", "справочника"),
    ],
)
def test_forms_of_a_word_give_one_term(one, other):
    assert terms(one) == terms(other) != []


@given(st.text(), st.text())
def test_a_texts_words_do_not_depend_on_its_neighbours(first, second):
    assert words(f"{first} , {second}") == words(first) + words(second)


def test_the_vocabulary_is_written_as_it_is_looked_up():
    assert [word for word in [*FILLER, *SMALL_TALK, *COMMON.split()] if words(word) != [word]] == []
