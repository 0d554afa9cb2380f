"""What is known about words before any library is seen. Words are written as `fold` leaves them."""

FILLER = frozenset(
    """
    a about above after again all also am an and any are aren as at be because been before being below between both
    but by can cannot could couldn d did didn do does doesn doing don down during each either else etc even ever few
    for from further had hadn has hasn have haven having he her here hers him his how however i if in into is isn it
    its itself just let ll m may me might more most much must my myself no nor not now of off on once only onto or
    other our ours out over own per please quite rather re really s same shall she should shouldn so some such t than
    that the their theirs them then there these they this those though through thus to too under until up upon us ve
    very via was wasn we were weren what whatever when where whether which while who whom whose why will with within
    without won would wouldn yet you your yours

    а бы был была были было в вам вас во вот все вы где да для до его ее если есть еще же за и из или их к как когда
    кто ли меня мне мой мои можно мы на над надо нам нас не нет ни но ну нужно о об он она они от по под пожалуйста при
    про с со так там то тут ты у уже что чтобы эта эти это этот я

    一下 一个 一些 两个 为什 如何 能不 不能 有没 没有 还有 可以 或者 以及 然后 因为 所以 如果 已经 应该
    请问 请帮 麻烦 在 和 与 或 把 被 给 请 用 有 个
    """.split()  # noqa: SIM905
)
"""Words that say nothing about a task, and are never searched for."""

FILLER_CHARACTERS = frozenset("的了吗呢吧啊呀嘛么我你您他她它这那哪谁都很也是")
"""A pair of Chinese characters that holds one of these nearly always straddles two words."""

SMALL_TALK = frozenset(
    """
    hi hello hey thanks thank thx ty cheers bye goodbye morning afternoon evening night welcome sorry appreciate
    ok okay yes yeah yep yup nope nah sure fine right wrong correct exactly great good nice cool perfect awesome
    excellent wonderful amazing brilliant lovely lgtm lol haha hmm huh oh oops wow well alright
    continue proceed go ahead carry keep going next stop wait hold cancel skip retry try redo undo repeat finish done
    look sound seem feel think mean know see understand got get say said tell talk ask answer question explain
    elaborate agree like love want need mind never forget ignore worry worries help helpful make sense work
    thing something anything everything nothing one first second third last previous earlier another rest
    bit little lot less long longer short shorter simpler better worse best instead actually maybe still already
    way back today tomorrow day time moment sec minute option idea point part leave put give take show use
    bad fair enough mistake honestly interesting funny joke weekend week lunch friend happy glad tired expect suggest
    prefer mention remember guess wonder happen come many far ago quickly slowly slower faster later soon
    ship word approve confirm accept revert scratch pause begin move pick choose decide recommend wrap touch
    original left whole entire middle end half couple twice fourth final latter
    exact quick brief briefly plain simply clearer closer easier harder bigger smaller fewer fast slow early late
    sweet neat fantastic impressive superb beautiful weird odd strange silly stupid annoying ugh yay phew aha ah um
    gotcha yo dude mate buddy guy folk kind kidding true false totally absolutely definitely probably
    certainly obviously anyway finally almost always sometimes somehow someone anyone everyone stuff matter
    hope believe realize suppose trust doubt care bother hear heard meant thought told knew saw went gone came made
    took gave kept lost found wrote broke broken stuck ready busy okey kk np pls plz gonna wanna
    suggestion properly double reason greeting interested annoy
    monday tuesday wednesday thursday friday saturday sunday yesterday tonight two three four five 1 2 3 4 5 b

    привет спасибо здравствуйте пока хорошо отлично ладно понятно продолжай продолжить дальше давай стоп раз
    добрый день утро вечер завтра понял ясно ок угу супер попробуй сделай делай верни снова опять работает почему короче
    gracias hola vale si perfecto continua merci bonjour salut oui non danke hallo ja nein weiter bitte obrigado grazie
    あり りが がと とう はい お願 続け 감사 계속

    谢谢 多谢 感谢 辛苦 早上 上好 下午 午好 晚上 晚安 再见 拜拜 抱歉 不起 对不 继续 接着 下一 一步 上一 等等 稍等 等一
    停止 取消 重来 再来 再试 一次 一遍 试试 不错 很好 太好 太棒 很棒 完美 明白 知道 收到 没问 问题 不对 不行 不用 不要
    哈哈 嗯嗯 好好 好 嗯 对 行 停 哦 哈 刚才 今天 明天 现在 意思 解释 详细 简单 一点 觉得 看看 起来 看起 非常 第一 第二
    开始 确认 确定 同意 撤销 回去 改回 跳过 剩下 其他 其它 别的 另外 一样 同样 重新 之前 前面 上面 后面 最后 原来 原样
    还是 就是 不是 是的 这样 那样 这个 那个 这么 怎么 什么 往下 下去 就行 就好 算了 随便 先别 不太 不好 没事 不急 着急
    厉害 好像 感觉 真的 其实 当然 可能 清楚 理解 懂 啦 喔 呵呵 你好 您好 周末 愉快 吃饭 休息 昨天 一会 马上 第三 一种
    二个 三个 看懂 具体 例子 多少 怎样 试一 再说 说说 告诉
    """.split()  # noqa: SIM905
)
"""Words of greetings, thanks and follow-ups. They count towards a ranking, but are no sign that a skill is wanted."""

COMMON = """
    action add agent analysis api app apply approach available base build call case change check clear code command
    common complete config configuration content context create current custom data default define description design
    detail different directory document error example existing fail feature field file find fix flow folder follow
    format full function generate guide handle high include information input install instruction issue item key level
    line list load local main manage match message method miss mode model multiple name new note number open operation
    order output page pass path pattern plan practice problem process produce project provide quality quick read real
    reference related remove report request require result return review rule run save script section select service
    set setup simple single size skill small source specific standard start state status step structure support system
    target task team template test text tool trigger two three type update usage user validate value verify version
    workflow write 0 1 2 3 4 5 6 7 8 9 10

    使用 处理 问题 结果 相关 需要 步骤 检查 输入 输出 所有 通过 数据 执行 用户 工作 文件 进行 运行 时间 提供 创建 系统
    生成 配置 分析 内容 完成 代码 当前 工具 项目 操作 添加 信息 说明 支持 方法 流程 管理 更新 任务 设置 功能 修改 查看
    方案
    """
"""Words that many skills use. A small library is too small to reveal that."""

QUESTION = (
    r"^(?:why|when|where|how|is|are|do|does|кто|почему|сколько) "
    r"|\b(?:who|whose|what|which)\b|什么|哪|谁|几|多[少高远长]"
)
"""A pattern for the folded words of a question."""

OWN_AFFAIRS = r"\b(?:i|my|we|our|this|these|now|today|tomorrow|latest|мой|наш)\b|我|自己|这|今天|明天|最[新近]"
"""One for a request that is about the user's own work or the present moment, and so not general knowledge."""
