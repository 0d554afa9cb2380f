"""Whether, and where, a description says when to use its skill."""

import re

OPENING_CHARS = 250
"""A match is sure to keep only a description's first 300 characters, so a cue that starts later than this is cut."""

# Each pattern runs over lower-case text. Starting with the character before a word, not with `\b`, is much faster.
_ENGLISH = re.compile(
    r"""[^a-z](?P<cue>
        when(?:ever)?\b(?<!shows[ ]when)(?<!tracks[ ]when)(?<!detects[ ]when) | any[ ]?time\b
      | (?:use|used|using|invoke|invoked|load|loaded|call|run|apply|activate|activated|consult|read|reach[ ]for)
        (?:[ ](?:this|it|me|the|skill|tool|agent|workflow|guide|only|also|always|proactively|immediately|first
                |automatically|explicitly|especially|specifically))*
        [ ](?:if|before|prior[ ]to|after|during|while|once|at[ ]the|on[ ](?:any|every|all)|in[ ](?:any|case|every))\b
      | (?:use(?<!easy[ ]to[ ]use)|invoke|activate|(?:be|is|best)[ ]used)
        (?:[ ](?:this|it|me|the|skill|only|also|always|proactively|especially|specifically))*
        (?:[ ](?:for|to|on|with|as|in)\b|:)
      | use[ -]cases?[ ]?: | keywords?[ ]?: | activat(?:es|ed|ion)[ ]?(?::|on\b|for\b|by\b|with\b)
      | fires[ ](?:on|for|if)\b | (?:say|ask|type)[ ]["“]
      | trigger(?:s|ed|ing)?[ ]?(?::|：|["'“‘]|[-–—][ ]
          |(?:on|by|for|if|with|include|includes|words?|phrases?|keywords?|terms?|this)\b)
      | (?:useful|ideal|best|perfect|suited|suitable|good|great|helpful|intended|appropriate)[ ](?:for|if)\b
      | applies[ ](?:to|if)\b | if[ ](?:the[ ]|a[ ])?(?:users?|you|someone|asked)\b
      | users?[ ](?:asks?|wants?|needs?|says?|mentions?|requests[ ](?:a|an|to))\b
      | for[ ](?:any[ ]|all[ ])?(?:requests|questions|tasks)[ ](?:to|like|about|such|that|involving)\b
      | (?:before|after)[ ](?:you\b|any\b|every\b|\w{3,}ing\b)
    )""",
    re.VERBOSE,
)
_CHINESE = re.compile(
    r"""
      (?:触发|觸發)(?![器])
    | [适適](?:用|合)(?!性) | (?:使用|应用|應用)(?:场景|場景|时机|時機|[于於]) | 何[时時] | (?:关键|關鍵)[词詞字][:：]
    | (?<![相应應适適恰正充担擔])[当當](?![前地天日年作成做然])[^。；\n]{2,200}?(?:[时時]|使用)
    | (?:如需|如果|凡是|只要|若)[^。；\n]{2,100}?(?:请|請|就|都|即|应|應)[^。；\n]{0,3}(?:用|激活|加载)
    | (?:在|需要|想要|如果|若|遇到|用户|用戶)[^。；\n]{2,200}?
      (?<![实實及同临臨超小定即按准暂耗计延])[时時](?![间間序区區长段钟效])
    | [时時前后後](?<![同实實][时時])[，,]?[ ]?(?:请|請|应|應|可|必须|必須|优先|自动|自動)?
      (?:使用|调用|調用|启用|啟用|激活|加载|用(?![户戶于於]))
    | (?:用户|用戶|使用者)(?:说|說|问|問|提到|提及|询问|詢問|要求|请求|請求|想|需要|希望)
    | (?<=[ 。；;.])(?:可|主要|专门)?用[于於] | 使用(?:此|本|该|該|这个)[ ]?(?:技能|skill)
    """,
    re.VERBOSE,
)
_OTHER_LANGUAGES = re.compile(
    r"""
      \W(?P<cue> когда | коли | использу(?:й|йте|ется|ть) | применя(?:й|йте|ется|ть) | триггер\w*
          | quando | cuando | quand | lorsqu\w* | wenn | wanneer | gdy | kiedy | khi
          | (?:usar|usa|use|utilizar|[uú]sal[oa])[ ]para | utiliser[ ]pour | verwenden | gatilhos? )\b
    """,
    re.VERBOSE,
)
_JAPANESE_OR_KOREAN = re.compile("とき|時に|場合|際に|トリガー|때|경우|트리거|시 사용")
_UNKNOWN_SCRIPT = re.compile("[\u0590-\u0e7f]{3}")  # Hebrew to Thai.
_NEGATED = re.compile(
    r"(?:\b(?:not|never|don't|skip|avoid)\b(?: (?:be|use|used|this|it|skill|trigger|invoke))* |不|勿|不要)$"
)


def when_said(listed: str, when_to_use: str) -> int | None:
    """Where a skill's text in the listing, which ends with its `when_to_use`, starts to say when to use it.

    A text in a script whose cues are unknown is taken to open with one.
    """
    offset = find_cue(listed)
    if when_to_use:
        return min(len(listed) if offset is None else offset, len(listed) - len(when_to_use))
    return 0 if offset is None and _UNKNOWN_SCRIPT.search(listed) else offset


def find_cue(description: str) -> int | None:
    """The offset of the first words that say when to use the skill, or None if there are none."""
    text = " " + description.lower().replace("\n", " ")
    offsets = [_first_in(_ENGLISH, text)]
    if not text.isascii() and max(text) > "\u3000":
        offsets += (_first_in(pattern, text) for pattern in (_CHINESE, _JAPANESE_OR_KOREAN))
    if (offsets[0] or OPENING_CHARS) >= OPENING_CHARS or not text[: offsets[0]].isascii():
        offsets.append(_first_in(_OTHER_LANGUAGES, text))
    return min((offset - 1 for offset in offsets if offset is not None), default=None)


def _first_in(pattern: re.Pattern[str], text: str) -> int | None:
    for found in pattern.finditer(text):
        start = found.start(found.lastgroup or 0)
        # Saying when not to use a skill does not say when to use it.
        if not _NEGATED.search(text, max(start - 32, 0), start):
            return start
    return None
