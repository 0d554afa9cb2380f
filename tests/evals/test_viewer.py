import json
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browser import browser  # noqa: F401
from loopback import Reply

from deftly.evals.results import Results, read_feedback, save_feedback
from deftly.evals.viewer import Viewer

MARKUP = "</textarea></pre><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
RUN = "eval-1-with_skill-run-1"


def model(request):
    if "<revised>" in request.text:
        return f"<revised>Say GOOD.\nBe brief. {MARKUP}</revised>"
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{MARKUP[17:54]}</svg>'
    writes = (
        ("Write", {"file_path": name, "content": text}) for name, text in (("a.html", MARKUP), ("b.svg", drawing))
    )
    return (
        f"{'GOOD' if 'Say GOOD' in request.text else 'poor'} {MARKUP}" if request.step else Reply(calls=tuple(writes))
    )


@pytest.fixture
def server(serve):
    return serve(model)


@pytest.fixture
def iteration(cli, server, pdf):
    tasks = [{"id": 1, "name": MARKUP, "prompt": MARKUP, "assertions": [{"contains": "GOOD", "text": MARKUP}]}]
    pdf([f"merge PDF files {MARKUP}"], tasks=tasks, body="Say GOOD.\n", header="allowed-tools: Read")
    cli("eval", "triggers", "pdf", "--offline")
    return Path(cli("eval", "tasks", "pdf", "--runs", 1, "--json").json["folder"])


@pytest.fixture
def start():
    with ExitStack() as stack:

        def in_thread(server):
            threading.Thread(target=stack.enter_context(server).serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield in_thread


def ask(url, method="GET", body=None, **headers):
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc)
    connection.request(
        method, address.path, body and json.dumps(body), {k.replace("_", "-"): v for k, v in headers.items()}
    )
    return connection.getresponse()


def test_review_feedback_and_revision_in_a_browser(browser, iteration, server, project):  # noqa: F811
    before = (project / ".claude/skills/pdf/SKILL.md").read_bytes()
    command = [Path(sys.executable).with_name("deftly"), "view"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, browser.new_page() as page:
        try:
            faults = []
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("pageerror", faults.append)
            page.goto(process.stdout.readline())
            new, old = page.locator(".run").all()
            assert new.bounding_box()["y"] == old.bounding_box()["y"]
            assert f"GOOD {MARKUP}" in new.inner_text() and "fail" in old.inner_text()
            assert new.locator("img").evaluate("image => image.naturalWidth") == 9
            assert page.locator("#verdict svg circle").count() == 1
            new.get_by_text("Transcript").click()
            assert new.get_by_text('Write {"file_path": "a.html"').is_visible()

            new.locator("textarea").fill(f"\n太长 {MARKUP}")
            new.get_by_text("Saved", exact=True).wait_for()
            page.reload()
            assert new.locator("textarea").input_value() == f"\n太长 {MARKUP}"
            page.get_by_role("button", name="Propose a revision").click()
            page.locator("#diff .good", has_text=f"+Be brief. {MARKUP}").wait_for(timeout=120_000)
            with page.expect_download():
                new.get_by_role("link", name="a.html").click()
            assert (page.title(), faults) == ("pdf", [])
        finally:
            process.kill()
    (review,) = json.loads((iteration / "feedback.json").read_text())["reviews"]
    assert (review["run_id"], review["feedback"]) == (RUN, f"\n太长 {MARKUP}")
    assert "太长" in server.requests[-1].text
    assert (project / ".claude/skills/pdf/SKILL.md").read_bytes() == before


def test_another_site_cannot_post_even_with_the_address(browser, iteration, start):  # noqa: F811
    viewer = start(Viewer(Results(iteration.parent)))
    other = start(ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler))
    body = json.dumps({"iteration": iteration.name, "run": RUN, "feedback": "planted"})
    post = """([url, body]) => Promise.allSettled([
        fetch(url, {method: "POST", body, mode: "no-cors"}),
        fetch(url, {method: "POST", body, headers: {"Content-Type": "application/json"}})])"""
    with browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        page.evaluate(post, [f"{viewer.url}feedback", body])
        assert read_feedback(iteration) == {}
        page.goto(viewer.url)
        page.evaluate(post, [f"{viewer.url}feedback", body])
        assert read_feedback(iteration) == {RUN: "planted"}


def test_the_server_answers_only_at_its_own_address_and_only_with_outputs(iteration, start, home):
    viewer = start(Viewer(Results(iteration.parent)))
    origin, outputs = f"http://127.0.0.1:{viewer.server_port}", "files/iteration-1/eval-1/with_skill/run-1/outputs"
    (home / "diary").write_text("private")
    (iteration / "eval-1/with_skill/run-1/outputs/link").symlink_to(home / "diary")
    assert b"private" not in ask(viewer.url).read()
    assert [ask(f"{origin}/").status, ask(viewer.url, Host="rebound.example").status] == [403, 403]
    paths = [f"{outputs}/a.html", f"{outputs}/link", f"{outputs}/../timing.json", f"files/{home}/diary", "files/%00"]
    assert [ask(viewer.url + path).status for path in paths] == [200, 404, 404, 404, 400]
    bodies = [{"iteration": "..", "run": RUN, "feedback": "x"}, {"iteration": "iteration-1", "run": "x"}, [1]]
    posted = [
        ask(f"{viewer.url}feedback", "POST", body, Origin=origin, Content_Type="application/json") for body in bodies
    ]
    assert [response.status for response in posted] == [400, 404, 400]


def test_a_revision_is_written_only_on_request_and_keeps_the_header(cli, iteration, project):
    file = project / ".claude/skills/pdf/SKILL.md"
    before = file.read_text()
    assert "nothing to revise from" in cli("view", "--revise").stderr
    save_feedback(iteration, RUN, "Too long.")
    assert "\n+Be brief." in cli("view", "pdf", "--revise").stdout
    assert file.read_text() == before
    assert cli("view", iteration, "--apply").exit_code == 0
    assert file.read_text() == f"{before}Be brief. {MARKUP}\n"


@pytest.mark.parametrize(
    ("body", "message"), [("!`date`", "adds a command"), ("--- \nallowed-tools: Bash\n---", "header")]
)
def test_a_revision_cannot_plant_a_command_or_a_grant(cli, iteration, serve, body, message):
    save_feedback(iteration, RUN, "Too long.")
    serve(lambda _: f"<revised>{body}</revised>")
    done = cli("view", "--apply")
    assert done.exit_code == 2
    assert message in done.stderr


def test_with_no_results_it_says_what_to_run(cli, pdf):
    pdf()
    for arguments in ([], ["pdf"]):
        assert "deftly eval" in cli("view", *arguments).stderr
