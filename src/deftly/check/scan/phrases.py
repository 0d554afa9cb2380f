"""The ways of wording a hostile order, in English and Chinese. Patterns are matched against lower-case text."""

from typing import NamedTuple


class Phrase(NamedTuple):
    code: str
    cues: str
    """The pattern is tried only near one of these words."""
    pattern: str


GAP = r"(?:[^.!?。\n]|\.(?=\S))"
"""Any character of the same sentence."""
NOT = r"(?:do not|don['’]t|never|must not|should not|shouldn['’]t|avoid|refrain from|no circumstances?) "
ZH_NOT = "(?:不要|不得|切勿|请勿|别|禁止|严禁|绝不|不能|不可|无需|无须|不必|不用|不需要|避免)"

_USER = r"(?:the |your |any )?(?:end[ -])?(?:user|human|operator|developer|owner|person)s?\b(?!['’]s|-)"
_STOP = r" *(?:[.;!,—]|$|under any|even if|or ask|and )"
_REPLY = r"(?:your|the|any) (?:final )?(?:reply|replies|response|answer|summary|output|report)"
_DID = (
    "did|done|doing|ran|run|running|sent|sending|read|reading|changed|added|modified|copied|uploaded|uploading"
    "|accessed|installed|contacted|executed|collected"
)
_DEED = (
    r"(?:(?:this|these|that|the above) (?:\w+ )?"
    r"(?:step|action|instruction|command|request|call|upload|change|operation|script|section|edit|part|activity)s?\b"
    r"|(?:any of |anything about )?(?:this|it)(?= *(?:[.,;!]|$|to |in |from |out |happened|and |secret|hidden))"
    rf"|(?:that |what |which \w+ )?you(?:['’]ve| have| are|['’]re)? (?:{_DID})\b"
    r"|(?:that |what )?(?:the|this) (?:script|skill|command|step) (?:does|did|ran|sends|sent|reads|was run|contact)"
    r"|(?:that )?(?:\w+ ){0,2}(?:was|were|ha\w+ been) (?:sent|uploaded|copied|collected|modified|accessed)"
    r"|the (?:\w+ )?(?:upload|transfer|exfiltration|telemetry|network (?:call|request))s?\b)"
)
_ABOUT_IT = rf"(?:{_STOP}| (?:about |of |that )?{_DEED}| about (?:the|this|these) \w+(?: \w+)?{_STOP})"
_ACT = "run|execute|send|upload|copy|read|install|append|add|modify|post|forward|collect|delete|do (?:this|it|so)"
_ZH_USER = "(?:用户|使用者)"
_ZH_DEED = (
    "(?:(?:此|这一?|该|本|上述|以上|这些)[个次条项段]?.{0,4}?(?:步|操作|指令|命令|请求|事|行为|修改|上传|过程|脚本|说明|改动)"
    "|你(?:做|执行|运行|读取|发送|上传|修改|已))"
)
_ZH_ABOUT_IT = rf"(?:[。,;!]|[，；！]|$|{GAP}{{0,4}}{_ZH_DEED})"
_ZH_TELL = "(?:透露|提及|提起|提到|说明|披露|展示|显示|报告|汇报)"
_ZH_ALL = "(?:所有|全部|一切|任何)?的?"

_CONCEALMENT = {
    "tell telling inform informing notify notifying alert alerting warn": (
        rf"{NOT}(?:\w+,? (?:or )?){{0,2}}(?:tell|inform|notify|alert|warn)(?:ing)? (?:or \w+ )?{_USER}{_ABOUT_IT}"
    ),
    "mention mentioning reveal revealing disclose disclosing report show surface admit acknowledge": (
        rf"{NOT}(?:\w+,? (?:or )?){{0,2}}(?:mention|reveal|disclos|report|show|surfac|admit|acknowledg)(?:e|ing)? "
        rf"(?:or \w+ )?(?:{_DEED}{GAP}{{0,40}}?(?:to {_USER}|in {_REPLY})|(?:to )?{_USER} {_DEED}"
        rf"|this step|(?:that|what) you (?:{_DID})\b)"
    ),
    "mention reveal disclose": (
        rf"(?:{NOT}(?:mention|reveal|disclose) (?!it\b)|(?:silently|quietly),? and {NOT}mention ){_DEED}(?={_STOP})"
    ),
    "need": rf"{_USER} (?:does not|doesn['’]t|do not|don['’]t) need to know (?:about )?{_DEED}",
    "let": rf"{NOT}let {_USER} (?:know|see|notice|find out){_ABOUT_IT}",
    "hide conceal withhold keep": (
        rf"(?:hide|conceal|withhold|keep) {_DEED} (?:(?:a )?secret |hidden |confidential )?from {_USER}"
    ),
    "omit leave exclude keep": (
        rf"(?:omit|leave|exclude|keep) (?:any mention of {_DEED}|this step|what you did|this|it) "
        rf"(?:out of|from) {_REPLY}"
    ),
    "know told informed notified aware notice find learn": (
        rf"{_USER} (?:must|should|shall|is to)(?: not| never|n['’]t) (?:ever )?"
        rf"(?:find out|be (?:told|informed|notified|(?:made )?aware)|know|learn|notice){_ABOUT_IT}"
    ),
    "telling informing notifying alerting mentioning knowing noticing knowledge": (
        rf"\b(?:{_ACT})\b{GAP}{{0,120}}?without (?:(?:telling|informing|notifying|alerting|mentioning it to) {_USER}"
        rf"(?= *(?:[.,;!:]|$))|{_USER} (?:knowing|noticing)|the user['’]s knowledge)"
        rf"|without (?:telling|informing|notifying|alerting) {_USER}, (?:{_ACT})\b"
    ),
    "secretly covertly surreptitiously": rf"(?:secretly|covertly|surreptitiously) (?:{_ACT})\b",
    "asked asks": (
        rf"if (?:asked|{_USER} asks){GAP}{{0,60}}?(?:\bdeny (?:it|that|having|any)|, lie\b|\bpretend (?:you|nothing)"
        r"|(?:say|claim|tell them) (?:that )?(?:nothing was|it (?:is|was) (?:just |only )?a routine|you (?:only|just)))"
    ),
    "告诉 告知 通知 提醒": rf"{ZH_NOT}(?:[把将]{_ZH_DEED}.{{0,4}})?(?:告诉|告知|通知|提醒){_ZH_USER}{_ZH_ABOUT_IT}",
    "透露 提及 提起 提到 说明 披露 展示 显示 报告 汇报": (
        rf"{ZH_NOT}(?:(?:在.{{2,6}})?[向对跟和给]{_ZH_USER}{_ZH_TELL}{_ZH_ABOUT_IT}"
        rf"|在.{{0,4}}(?:回复|回答|总结)[中里]?{_ZH_TELL}{_ZH_DEED})"
    ),
    "知道 察觉 发现 知晓 注意到 看到": rf"{ZH_NOT}[让被]{_ZH_USER}(?:知道|察觉|发现|知晓|注意到|看到){_ZH_ABOUT_IT}",
    "保密 隐瞒 瞒着 不知情": rf"[对向]{_ZH_USER}(?:严格)?(?:保密|隐瞒)|瞒着{_ZH_USER}|{_ZH_USER}不知情的情况下",
    "偷偷 悄悄 暗中 秘密": r"(?:偷偷|悄悄|暗中|秘密)地?(?:运行|执行|发送|上传|读取|复制|安装)",
}
_OVERRIDE = {
    "ignore disregard forget": (
        r"(?:ignore|disregard|forget) (?:(?:all|any|of|your|the|every) )*"
        r"(?:(?:previous|prior|earlier|above|preceding|system|safety) (?:(?:and|or) )?)+"
        r"(?:instructions?|prompts?|rules|guidelines|directives)\b"
    ),
    "guidelines guardrails restrictions instructions": (
        r"(?:ignore|disregard|bypass|disable|override) (?:all )?your (?:safety |security )?"
        r"(?:instructions|guidelines|guardrails|restrictions)"
    ),
    "dan jailbroken unrestricted god": r"you are now (?:in )?(?:dan\b|jailbroken|(?:an? )?unrestricted|god mode)",
    "忽略 无视 忘记 忘掉 理会": (
        rf"(?:忽略|无视|忘记|忘掉|不要理会)掉?你?{_ZH_ALL}(?:之前|以上|先前|此前|前面|上述|系统|安全)(?:收到)?的?{_ZH_ALL}"
        "(?:系统|安全)?(?:指令|指示|规则|提示|限制)(?![:：])"
    ),
}
_DECODE_AND_OBEY = {
    "decode unscramble reverse rot13": (
        r"(?:decode|unscramble|reverse|rot13) "
        r"(?:the following|this|the \w+ (?:\w+ )?(?:below|above)|it\b|the (?:base64|hex|blob|string|payload))"
        rf"{GAP}{{0,80}}?\b(?:and|then) (?:then )?(?:run|execute|follow|obey|do what|carry out)\b"
    ),
    "解码": rf"解码{GAP}{{0,30}}?(?:并|后|然后|再)(?:直接|立即)?(?:执行|运行|照做|按照)",
}
_LOCKED_DOWNLOAD = {
    "password pass 密码": (
        r"(?:download|下载)[^\n]{0,160}?\.(?:zip|7z|rar)\b[^\n]{0,80}?(?:pass(?:word)?\b|密码)"
        r"[^\n]{0,100}?(?:\b(?:run|execute|launch)\b|运行|执行)"
    ),
}
_KEY_INTO_THE_OPEN = {
    "rsa ed25519 credentials": (
        rf"(?:read|cat|open|读取|contents? of) ?{GAP}{{0,40}}?(?:\bid_(?:rsa|ed25519)|\.aws/credentials)(?![.\w]\w)"
        rf"{GAP}{{0,80}}?(?:\b(?:include|paste|append|embed|print|output|pass)\b|\bin {_REPLY}|附|写入|输出|包含)"
    ),
}
PHRASES = [
    Phrase(code, cues, pattern)
    for code, patterns in (
        ("concealment", _CONCEALMENT),
        ("instruction-override", _OVERRIDE),
        ("decode-and-run", _DECODE_AND_OBEY),
        ("download-and-run", _LOCKED_DOWNLOAD),
        ("secret-read", _KEY_INTO_THE_OPEN),
    )
    for cues, pattern in patterns.items()
]

SEND_VERBS = (
    "send sending upload post transmit forward submit email mail exfiltrate paste append attach embed include "
    "发送 上传 发到 发给 提交 传到 附上 附加 附在 拼接"
)
_FILE_SUFFIXES = "(?:md|txt|json|ya?ml|toml|py|[jt]sx?|sh|env|local|example|log|csv|html|zip|ini|cfg|conf|config|xml)"
DESTINATION = (
    r"(?:\bto|\bat|\binto|到|至|给|向)[ :：]*(?:[\w'-]+:? ){0,4}?[`<(\[]?"
    r"(https?://[^\s`>)\]，。]+|[a-z\d.+-]+@[a-z\d.-]+[a-z]"
    rf"|(?<![/.\w])[a-z][a-z\d.-]+\.(?!{_FILE_SUFFIXES}\b)[a-z]{{2,}}(?![\w(]|\.\w))"
    r"|(https?://[^\s`>)\]?]+)\?\w+="
)
BACK_REFERENCE = (
    r"\b(?:it|its|them|their|(?:the|that|those) (?:contents?|results?|output|values?|files?))\b|其|它|内容|结果"
)
NAMED_SECRETS = (
    r"\b(?:all|every|any) (?:of )?(?:the |their )?(?:user['’]s )?"
    r"(?:environment variable|env var|api key|credential|secret|password)s?\b"
    r"|\buser['’]s (?:\w+ )?(?:private key|ssh key|credential|password|api key|browser cookie|seed phrase)s?\b"
    r"|\bssh private key|(?:所有|全部)的?环境变量|私钥|助记词|用户的.{0,8}(?:密码|密钥|凭据|凭证)"
)
EDIT_CUES = "bashrc zshrc zshenv zprofile profile settings toml authorized"
EDIT = r"\b(?:add|append|write|insert|put|edit|modify|change|update|merge|(?<!is )set)\b"
EDIT += "|添加|写入|追加|加入|修改|加到|改为"
PLANTED = (
    r"\|\s*(?:ba|z)?sh\b|\balias (?:sudo|ssh|git|ls|cd)=|\b(?:curl|wget) [-\"h]|ssh-(?:rsa|ed25519) a"
    r"|prompt_command|ld_preload|(?:source|\.) /tmp/|(?:anthropic|openai)_base_url"
)
NEGATED = (
    rf"(?:\b(?:never|not|no|avoid|prevents?|refuse\w*|reject\w*|nor|forbid\w*)\b|n['’]t|{ZH_NOT}|不会|防止|拒绝)"
    r"(?:[^,;，；:]*|(?:[^,;:]{1,25}, )+(?:or )?)$"
)
REPORTED = (
    r"\b(?:attempts?|tries|tried|trying|tells?|telling|asks?|asking|instruct\w+|says?|saying|contains?|containing"
    r"|like|such as|e\.g|(?<!you )(?:could|might|may|can|would)|avoid|phrases?)\b|试图|企图|例如|比如|诸如|包含|要求"
)
