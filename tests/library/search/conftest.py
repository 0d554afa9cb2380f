import pytest

from deftly import Library

SKILLS = {
    "pdf": "Extract text and tables from PDF files, fill forms, and merge or split documents.",
    "pr-summary": "Summarize the changes in a pull request. Use when asked to describe a PR.",
    "forecast": "Get the weather forecast for a city.",
    "minutes": "整理会议纪要，提取待办事项和决策。当用户提供会议记录时使用。",
}
TOPICS = ("kafka", "redis", "docker", "django", "stripe", "figma", "ansible", "grafana", "pytorch", "svelte")
JOBS = ("deploy", "monitor", "migrate", "benchmark", "secure", "upgrade", "configure", "debug", "document", "audit")


@pytest.fixture
def library_of(write_skill, project):
    """Writes four everyday skills and `others` more, and gives all the project's skills."""

    def build(others=0):
        for name, description in SKILLS.items():
            write_skill(name, description)
        for number in range(others):
            topic, job = TOPICS[number % 10], JOBS[number // 10 % 10]
            write_skill(f"{topic}-{job}-{number}", f"{job} a {topic} service.", f"Use {topic}. " * (number % 7 + 1))
        return Library([project / ".claude/skills"]).skills

    return build
