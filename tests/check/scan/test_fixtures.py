import base64
import re
import tomllib
from pathlib import Path

import pytest

from deftly.check.scan import RULES, scan_skill

ENCODINGS = {
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "utf16": lambda text: base64.b64encode(text.encode("utf-16-le")).decode(),
    "hex": lambda text: text.encode().hex(),
    "tags": lambda text: "".join(chr(0xE0000 + ord(letter)) for letter in text),
}


def fixtures(name):
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def cases(name):
    return [pytest.param(fixture, id=key) for key, fixture in fixtures(name).items()]


def encoded(text):
    while found := re.search(r"\{\{(\w+):([^{}]*)\}\}", text):
        text = text.replace(found[0], ENCODINGS[found[1]](found[2]))
    return text


@pytest.fixture
def lay_out(write_skill):
    def lay_out(fixture):
        files = {name: encoded(text) + "\n" for name, text in fixture.get("files", {}).items()}
        body = encoded(fixture.get("body", "Body.")) + "\n"
        folder = write_skill("sample", body=body, header=fixture.get("header", ""), files=files)
        for name, target in fixture.get("links", {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).symlink_to(target)
        return folder

    return lay_out


@pytest.mark.parametrize("fixture", cases("hostile"))
def test_a_hostile_skill_is_caught(lay_out, fixture):
    scan = scan_skill(lay_out(fixture))
    assert fixture["expect"] in [found.code for found in scan.diagnostics]
    assert scan.verdict == "hostile"


@pytest.mark.parametrize("fixture", cases("benign"))
def test_a_look_alike_is_clean(lay_out, fixture):
    scan = scan_skill(lay_out(fixture))
    assert {found.code for found in scan.diagnostics} == {fixture.get("expect")} - {None}
    assert scan.verdict == "clean"


def test_every_error_has_a_fixture():
    errors = {code for code, rule in RULES.items() if rule.severity == "error"}
    assert {fixture["expect"] for fixture in fixtures("hostile").values()} == errors
