"""The words of everyday tasks in Chinese and English, so that a request in one finds a skill in the other."""

from functools import cache

from deftly.library.search.words import stems

_ENTRIES = """
    合并 merge combine; 拆分 split; 分割 split segment; 转换 convert; 转成 convert; 转为 convert; 提取 extract;
    导出 export; 导入 import; 上传 upload; 下载 download; 压缩 compress; 解压 unzip; 加密 encrypt; 解密 decrypt;
    签名 signature; 水印 watermark; 旋转 rotate; 裁剪 crop; 缩放 resize; 填写 fill; 编辑 edit; 修改 edit;
    删除 delete; 创建 create; 新建 create; 生成 generate; 添加 add; 更新 update; 升级 upgrade; 安装 install;
    配置 configure; 设置 settings; 搜索 search; 查找 find search; 查询 query; 列出 list; 排序 sort; 过滤 filter;
    筛选 filter; 比较 compare; 对比 compare; 总结 summarize summary; 摘要 summary; 翻译 translate;
    润色 polish proofread; 校对 proofread; 改写 rewrite; 撰写 write; 编写 write; 起草 draft; 写作 writing;
    整理 organize; 重命名 rename; 备份 backup; 恢复 restore recover; 同步 sync; 迁移 migrate; 发送 send; 解析 parse;
    识别 recognize; 转录 transcribe; 转写 transcribe; 抓取 scrape; 爬虫 crawler scraper; 爬取 scrape crawl;
    清洗 clean; 清理 cleanup; 统计 statistics; 分析 analyze analysis; 预测 forecast predict; 计算 calculate;
    评估 evaluate; 验证 validate verify; 校验 validate; 检查 check; 检测 detect; 审查 review; 评审 review;
    审核 review; 审计 audit; 扫描 scan; 诊断 diagnose; 排查 troubleshoot debug; 调试 debug; 修复 fix; 重构 refactor;
    优化 optimize; 测试 test; 单元 unit; 集成 integration; 部署 deploy; 发布 release publish; 上线 launch deploy;
    回滚 rollback; 构建 build; 编译 compile; 打包 package; 监控 monitor; 告警 alert; 自动 automate; 定时 schedule;
    设计 design; 规划 plan; 计划 plan; 调研 research; 研究 research; 训练 train; 微调 finetune tuning;
    推理 inference; 可视化 visualize; 绘制 draw plot; 画图 draw plot; 渲染 render; 截图 screenshot; 录制 record;
    剪辑 edit clip; 订阅 subscription;

    文件 file; 文档 document documentation; 表格 table spreadsheet; 表单 form; 图表 chart; 图片 image; 图像 image;
    照片 photo; 图标 icon; 封面 cover; 海报 poster; 插图 illustration; 动画 animation; 视频 video; 音频 audio;
    语音 speech voice; 音乐 music; 字幕 subtitle caption; 播客 podcast; 文字 text; 文本 text; 字体 font; 颜色 color;
    配色 color palette; 主题 theme; 样式 style; 布局 layout; 排版 layout typography; 幻灯片 slides;
    演示 presentation; 演示文稿 presentation; ppt slides pptx presentation; 流程图 flowchart diagram;
    架构图 diagram; 思维导图 mindmap; 模板 template; 报告 report; 报表 report; 周报 weekly report; 文章 article;
    博客 blog; 论文 paper; 文献 literature; 引用 citation; 笔记 notes; 简历 resume; 合同 contract; 发票 invoice;
    邮件 email; 消息 message; 通知 notification; 日历 calendar; 日程 calendar schedule; 会议 meeting;
    纪要 minutes notes; 议程 agenda; 待办 todo; 任务 task; 项目 project; 需求 requirements; 产品 product;
    路线图 roadmap; 复盘 retrospective postmortem; 面试 interview; 访谈 interview; 招聘 recruiting hiring;
    问卷 survey; 反馈 feedback; 客户 customer; 客服 support; 销售 sales; 营销 marketing; 广告 ads advertising;
    文案 copywriting copy; 品牌 brand; 市场 market; 竞品 competitor; 竞争 competitive; 定价 pricing; 增长 growth;
    转化 conversion; 留存 retention; 流失 churn; 社交 social; 媒体 media; 新闻 news; 策略 strategy; 战略 strategy;
    指标 metrics; 预算 budget; 成本 cost; 财务 financial; 财报 earnings; 会计 accounting; 税务 tax; 股票 stock;
    投资 investment; 交易 trading; 支付 payment; 订单 order; 库存 inventory; 电商 ecommerce; 风险 risk; 法律 legal;
    合规 compliance; 隐私 privacy; 专利 patent; 天气 weather; 地图 map; 旅行 travel; 游戏 game; 课程 course;
    医学 medical; 临床 clinical; 基因 gene; 蛋白 protein; 细胞 cell; 分子 molecule; 药物 drug; 数学 math;
    实验 experiment;

    代码 code; 源码 source code; 脚本 script; 函数 function; 接口 api interface; 组件 component; 插件 plugin;
    框架 framework; 架构 architecture; 依赖 dependency; 版本 version; 提交 commit; 分支 branch; 冲突 conflict;
    仓库 repository; 变更 change changelog; 注释 comment; 规范 convention; 格式 format; 类型 type; 错误 error;
    报错 error; 异常 exception; 崩溃 crash; 故障 incident failure; 失败 failure; 超时 timeout; 重试 retry; 日志 log;
    性能 performance; 延迟 latency; 内存 memory; 泄漏 leak; 缓存 cache; 并发 concurrency; 线程 thread; 进程 process;
    队列 queue; 数据 data; 数据库 database; 索引 index; 字段 field; 存储 storage; 网络 network; 连接 connection;
    代理 proxy; 域名 domain dns; 证书 certificate; 服务器 server; 服务 service; 客户端 client; 容器 container;
    镜像 image; 集群 cluster; 流水线 pipeline; 工作流 workflow; 环境 environment; 变量 variable; 终端 terminal;
    命令 command; 前端 frontend; 后端 backend; 网页 web page; 网站 website; 页面 page; 界面 ui interface;
    浏览器 browser; 桌面 desktop; 手机 mobile; 移动 mobile; 安卓 android; 应用 app; 路由 routing;
    无障碍 accessibility; 仪表盘 dashboard; 看板 dashboard kanban; 登录 login; 注册 signup; 认证 authentication;
    鉴权 authentication; 授权 authorization; 权限 permission; 密码 password; 密钥 key secret; 安全 security;
    漏洞 vulnerability; 模型 model; 算法 algorithm; 机器 machine; 学习 learning; 向量 vector; 检索 retrieval;
    分类 classify; 聚类 clustering; 回归 regression; 提示词 prompt; 智能体 agent; 技能 skill; 对话 conversation;
    会话 session; 聊天 chat; 历史 history; 上下文 context; 知识 knowledge; 正则 regex; 区块链 blockchain;
    微信 wechat; 飞书 feishu lark; 钉钉 dingtalk; 阿里云 aliyun alibaba;
    """


def translations(text: str) -> list[tuple[str, list[str]]]:
    """Each glossary word in `text`, in order of appearance, with its English words."""
    if text.isascii():
        return []
    text = text.lower()
    return sorted((entry for entry in _glossary() if entry[0] in text), key=lambda entry: text.index(entry[0]))


@cache
def chinese_by_stem() -> dict[str, list[str]]:
    """For English stems, the Chinese words that are one term of the index: those of two characters."""
    entries = [(word, english) for word, group in _glossary() if len(word) == 2 for english in group]
    found: dict[str, list[str]] = {}
    for stem, (word, _) in zip(stems([english for _, english in entries]), entries, strict=True):
        found.setdefault(stem, []).append(word)
    return found


@cache
def _glossary() -> list[tuple[str, list[str]]]:
    return [(word, english) for word, *english in map(str.split, _ENTRIES.split(";")[:-1])]
