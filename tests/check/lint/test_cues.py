import pytest

from deftly.check.lint.cues import find_cue


@pytest.mark.parametrize(
    ("before", "cue"),
    [
        ("Merges PDFs. Use ", "when there are several."),
        ("Merges PDFs. ", "Use this skill for any task with PDFs."),
        ("Reviews code. ", "Use proactively after every edit."),
        ("Merges PDFs. ", 'Triggers on "join these".'),
        ("Merges PDFs. ", "TRIGGER: join, combine"),
        ("Not for scans. Use ", "WHEN asked."),
        ("", "Run this prior to opening a pull request."),
        ("", "For requests to resize images."),
        ("Deploys. ", 'Fires on "ship it".'),
        ("翻译文档。", "凡是涉及中英互译的请求都应使用。"),
        ("处理 Excel。", "只要任务涉及 xlsx 文件就用它。"),
        ("处理发票；", "用户上传发票图片时，提取金额。"),
        ("", "触发：「写 PR 描述」"),
        ("生成 PR 描述。", "当用户要求写 PR 时使用。"),
        ("生成 PR 描述。", "适用于提交代码之前。"),
        ("產生 PR 描述。", "當使用者提到 PR 時使用。"),
        ("生成报告。", "需要汇总数据时调用。"),
        ("Правит схему. ", "Используй когда нужно добавить поле"),
        ("PDF を結合する", "ときに使う"),
        ("Une PDFs. Usar ", "cuando haya varios."),
    ],
)
def test_the_cue_is_found_where_it_starts(before, cue):
    assert find_cue(before + cue) == len(before)


@pytest.mark.parametrize(
    "description",
    [
        "",
        "Merges PDFs using pypdf.",
        "Writes database triggers and views.",
        "Merges PDFs. Do NOT use for scans.",
        "Merges PDFs. Never use when offline.",
        "Formats code. Easy to use in CI.",
        "审查代码，同时使用静态分析。",
        "编写数据库触发器。",
        "显示当前目录的实时状态。",
        "合并 PDF。不适用于扫描件。",
    ],
)
def test_saying_what_or_when_not_is_no_cue(description):
    assert find_cue(description) is None
