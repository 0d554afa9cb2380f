"""Model-labelled requests that the corpus lacks: those that call for no skill, and very short ones that do.

Every other request of each list is kept out of all fitting.
"""


def _split(text: str) -> list[str]:
    return [request.strip() for request in text.replace("\n", "|").split("|") if request.strip()]


CHAT = _split("""
thanks | thank you so much! | continue | ok | yes | no | hi | hello there | good morning | go ahead | sounds good
great, that worked | perfect, thanks a lot | cool | lol | never mind | bye for now | how are you today? | who are you?
you're the best | sorry, my mistake | hmm, interesting | that makes sense | yes please | no, thank you | nice job
see you tomorrow | are you still there? | I'm back | what can you do? | have a nice weekend | that's hilarious
I appreciate your patience | okay, got it | fair enough | hang on a second | not bad at all | good night
what a day, I'm exhausted | brilliant, exactly what I wanted | please proceed | agreed | tell me a joke | oh no
Thanks, that was really helpful and I think I finally understand what was going on there
Sorry for the slow reply, I was out at lunch with an old friend and completely lost track of time
Good morning! I hope you had a quiet night. It is pouring with rain here and the trains are all late
That is great news, my whole team will be delighted when I tell them about it tomorrow
Honestly I did not expect that to work on the first try, so well done and thank you again
I have to run and pick up the kids now, let's carry on with this some other day
谢谢 | 继续 | 好的 | 你好 | 辛苦了 | 太好了，谢谢你 | 没问题 | 嗯嗯 | 再见 | 明白了 | 早上好 | 可以 | 你是谁？ | 哈哈哈
不用了，谢谢 | 你还在吗 | 晚安，明天见 | 收到 | 非常感谢你的帮助 | 好，就这样吧 | 对不起，我说错了 | 你真厉害
спасибо | продолжай | привет, как дела? | да, давай
hey there | thank you so much, that saved me an hour | ha, that's hilarious | good morning, hope you slept well
wow, neat | you're a lifesaver | brb, grabbing coffee | ugh, it's been a long day | nice work on that one
that's all for now, cheers | no worries | sorry, my cat walked on the keyboard | I owe you one
hello again, I'm back from lunch | how's it going? | what model are you | oh I see, that makes sense now
see you on Monday | you were right all along | my bad, I misread it | this is driving me nuts
fantastic, exactly what I was after | I'm new here, nice to meet you | have a great holiday | gotcha | k thx
phew, finally | sweet, it passes now | that was fast! | calling it a night | impressive stuff | hm, weird
well that's embarrassing | can I ask you something? | I appreciate your patience with me | yay it works | 谢谢你
good catch | 太厉害了 | 你好呀 | 早啊 | 好的，我先去吃饭了 | 哈哈笑死我了 | 你是谁 | 没事，不着急
辛苦了，今天就到这里 | 牛啊，一次就成功了 | 原来如此，懂了 | 在吗 | 不好意思，刚才打错了 | спасибо большое | 周末愉快
ты молодец | добрый день | merci beaucoup | всё понял, до завтра | danke schön | gracias, perfecto
""")

FOLLOW_UPS = _split("""
make it shorter | try again | that didn't work | can you explain that again? | why? | do the same for the other one
use the second option | undo that | what do you mean? | keep going | a bit more detail please | not that one, the first
are you sure? | let's move on to the next step | go back to the previous version | it still fails | same error as before
say that more simply | show me the rest | now do the third one | I don't understand the last part | looks good to me
wait, stop | finish what you started | can you give me an example? | leave it as it is | what did you just change?
skip that for now | that's not what I asked for | is there anything else I should know? | do both
which would you pick?
change it back | how long will this take? | remove the last paragraph | yes, apply it | one more time, but slower
hold on, let me check | I think you missed something | carry on from where you left off
Hmm, that is closer, but I preferred the way you had it two messages ago, so please put that back
I read through what you wrote and it mostly seems fine, although the middle part lost me a little
No, I meant the other one, the one you mentioned right at the beginning before we got sidetracked
Okay, go ahead with what you suggested, and let me know when you have finished all of it
再试一次 | 短一点 | 还是不行 | 为什么？ | 用第二个方案 | 继续下一步 | 我没看懂 | 再详细一点 | 改回去 | 你确定吗
不是这个意思 | 举个例子 | 先跳过这个 | 刚才那个再说一遍 | 两个都要 | 接着写 | 还有别的吗 | 等一下，我看看
ok go on | yes do that | looks good, ship it | continue | go with the second option | no, the other one
try again please | hmm, that didn't work | revert that | can you make it a bit shorter? | do the rest the same way
yes to all | keep the original wording | why did you do that? | let's do option B | sounds good, go for it
ok now do the same for the other two | what did you change? | approved | not quite, try a different approach
use your best judgement | pick up where you left off | show me the result again | still broken
never mind, leave it as it was | fine by me | start with the first three | are you sure about that?
hold off on that for now | up to you | what's left to do? | one more time | don't touch anything else
yes, but keep it simple | all good, wrap it up | any progress? | it's still failing | I've done that, what next?
yep, apply those changes | both please | just do it | could you say that in plainer words? | 继续 | let's move on
可以，开始吧 | scratch that | 撤销刚才的修改 | give me more detail on the last point | 就按你说的来
which would you recommend? | 为什么这样做 | 好的，就这么办 | 确认 | 再改短一点 | да, давай так | 剩下的也一样处理
не работает | 先别动 | sí, continúa | 换一种写法试试
""")

UNCOVERED = _split("""
What is the capital of France? | How tall is Mount Everest? | Who won the World Cup in 1998? | What is 17 times 23?
How long should I boil an egg? | Why is the sky blue? | Write a haiku about autumn leaves | Who painted the Mona Lisa?
How many legs does a spider have? | When did the Roman Empire fall? | What do pandas eat in the wild?
Recommend a good mystery novel | How far away is the Moon? | What rhymes with orange? | Name three rivers in Africa
How do I get a red wine stain out of a carpet? | What's the offside rule in football? | How do penguins stay warm?
Suggest a name for my goldfish | Is a tomato a fruit or a vegetable? | Who wrote Pride and Prejudice?
How do I tie a bow tie? | What's the difference between a frog and a toad? | Tell me a bedtime story about a dragon
What is the plural of octopus? | Which planet has the most moons? | My cat keeps scratching the sofa, why?
How do I tune a ukulele? | What happened at the Battle of Hastings? | Give me a riddle | Why do onions make you cry?
What should I wear to a beach wedding? | How many ounces are in a pound?
Who was the first person to reach the South Pole?
Teach me to juggle three balls | What language is spoken in Brazil? | Do sharks sleep? | Explain the rules of cricket
My neighbour's rooster wakes me at dawn and I have not slept properly for a week
I found an old coin in my grandmother's attic with a king's head on it and I wonder who he was
We are arguing at dinner about whether Napoleon was really short or whether that is just a myth, who is right?
My daughter asked me why the leaves turn yellow in autumn and I would like an answer that a five year old can follow
I have two bananas, some oats and half a jar of peanut butter, is there anything tasty I can bake with those?
There is a small brown bird with a red chest that visits our garden every winter, what might it be called?
I keep hearing a song from the eighties with a long saxophone solo and cannot remember who sang it
If a train leaves at noon going sixty miles an hour, how far has it travelled by half past three?
周末想带孩子去动物园，他最喜欢长颈鹿，长颈鹿的脖子为什么那么长
昨天晚上看了一部老电影，里面有个演员很眼熟，可是怎么也想不起他叫什么
法国的首都是哪里？ | 珠穆朗玛峰有多高 | 鸡蛋要煮几分钟 | 天空为什么是蓝色的 | 写一首关于秋天的诗 | 熊猫吃什么
唐朝是哪一年建立的 | 给我的小猫起个名字 | 月亮离地球有多远 | 讲个笑话 | 红楼梦的作者是谁 | 十七乘以二十三等于多少
红烧肉怎么做才好吃 | 企鹅为什么不怕冷 | 足球的越位是什么意思 | 衣服上的油渍怎么洗掉 | 长江有多长
推荐一部好看的喜剧电影
what is the capital of Australia? | who wrote Pride and Prejudice? | how tall is Mount Everest | why is the sky blue?
when did the Berlin Wall fall? | how many legs does a spider have | what's 17 times 23? | who won the world cup in 2018
how long should I boil an egg | what's the difference between a frog and a toad? | how far away is the moon
what language do they speak in Brazil? | is a tomato a fruit? | what caused the first world war
who painted the Mona Lisa | why do cats purr | what's the largest ocean on Earth? | how do vaccines work?
what does serendipity mean | how many ounces in a pound | can dogs eat grapes?
who was the first president of the United States | what is the speed of light | why do leaves change colour in autumn
what's a good name for a goldfish | how do I get red wine out of a carpet | what are the rules of chess
tell me a fun fact about octopuses | which planet is closest to the sun? | how old is the universe
where are the pyramids | what's the plot of Hamlet | is it safe to swim after eating | how do airplanes stay in the air
what year did the Titanic sink | who invented the telephone? | how many bones are in the human body
what's the boiling point of water in Fahrenheit | why do we have leap years | recommend a film for a rainy evening
法国的首都是哪里 | 李白是哪个朝代的 | 地球到太阳有多远 | 为什么海水是咸的 | 西红柿炒鸡蛋怎么做 | 世界上最高的山是什么
一年有多少天 | 感冒了应该喝什么 | кто написал войну и мир | сколько лет земле
""")

UNWANTED = {"chat": CHAT, "follow-ups": FOLLOW_UPS, "uncovered": UNCOVERED}

# Each is followed by a word; a skill whose name holds that word is taken to be right.
SHORT = [
    tuple(entry.rsplit(" ", 1))
    for entry in _split("""
merge two PDFs pdf | fill in this PDF form pdf | write a commit message commit | review my pull request review
make a slide deck slide | dockerize this app docker | deploy to kubernetes kubernetes | seo audit seo
write unit tests test | fix the terraform terraform | draw a mermaid diagram mermaid | transcribe this audio transcri
update the changelog changelog | optimize this SQL query sql | write a PRD prd | set up Stripe payments stripe
create an Excel spreadsheet xlsx | help me with pricing pricing | write a cold email email | debug this crash debug
scrape this website scrap | translate this article translat | playwright playwright | write release notes release
check accessibility accessib | add Clerk login to my app clerk | plan the sprint sprint | improve my resume resume
refactor this function refactor | generate an image of a fox image | thanks! now convert it to PDF pdf
ok, next write the README readme | resolve the merge conflict conflict | run a security scan security
yes, and then draft the meeting agenda agenda | why is my postgres slow? postgres | make an invoice invoice
redis redis
合并两个 PDF pdf | 帮我写提交信息 commit | 审查这段代码 review | 做一份幻灯片 slide | 部署到 Kubernetes kubernetes
写单元测试 test | 翻译这篇文章 translat | 优化 SQL 查询 sql | 画一个流程图 diagram | 生成一张图片 image
帮我改简历 resume | 把音频转录成文字 transcri | 重构这个函数 refactor | 好的，再整理一下会议纪要 meeting
做个竞品分析 competit | 扫描安全漏洞 secur | 写一封营销邮件 email | 数据库迁移 migrat
merge two pdfs pdf | 写周报 report | docker docker | fix my dockerfile docker | make a slide deck ppt
review this PR review | terraform terraform | kubernetes pod crashloop kubernetes | react hooks react
set up stripe stripe | write a changelog changelog | convert this to excel xlsx | playwright test playwright
optimize this sql query sql | 做个PPT ppt | deploy to vercel vercel | 画个流程图 diagram | resume feedback resume
debug this debug | draft a cold email email | create a skill skill-creator | 代码审查 review | tailwind tailwind
合并PDF pdf | how do I use redis? redis | postgres index postgres | ok now deploy it deploy | security scan security
brainstorm brainstorm | git rebase help git | commit this commit | refactor this refactor
why is my nextjs build slow? next | what is a graphql resolver? graphql | 写小红书文案 xiaohongshu
thanks, now write the readme readme | mermaid diagram mermaid | generate an image image | fastapi fastapi
code review review | what's the best way to cache with redis? redis | pricing strategy pricing
can you make this into a word doc? docx | 数据分析 data | go ahead and open a pull request pr | scrape this site scrap
could you review it for security issues? secur | write documentation doc | how do I center a div with css css
how do I write a helm chart helm | who are our competitors? competit | why is this query so slow in mysql mysql
yes, and put it in a spreadsheet sheet | great, now add tests for it test | turn that into a blog post blog
what should our OKRs be? okr | how do I fine-tune a model? tun | is my landing page any good? landing
plot this data visuali | when should I use kafka? kafka | post this on linkedin linkedin
sounds good, write the migration migrat | fix the lint errors lint | my build is broken on github actions github
plan my trip to Japan travel | summarize this paper paper | write a postmortem postmortem | make a logo logo
create a jira ticket jira | set up monitoring monitor | nginx nginx | edit this video video | excel excel
check my grammar grammar | what's the weather tomorrow weather | send a slack message slack
how does oauth work? oauth | profile this python script python | analyze this csv csv | figma figma
怎么用 docker 部署 docker | rust rust | 继续，把测试补上 test | explain this regex regex | 写一篇公众号文章 wechat
draft a contract contract | 这个接口怎么设计 api | upgrade the dependencies dependenc | 写产品需求文档 prd
帮我写个爬虫 scrap | напиши тесты test | 做一张海报 poster
""")
]
