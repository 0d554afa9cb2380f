import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from distributed import Client
from loopback import call

QUERIES = [f"join {number}" for number in range(8)]


@pytest.fixture
def cluster(tmp_path, project, home):
    """Starts a scheduler and two workers on loopback. The workers cannot see the project or the home folder."""
    with ExitStack() as stack:

        def launch(*arguments, wrapper=()):
            own = tmp_path / f"machine-{len(list(tmp_path.glob('machine-*')))}"
            own.mkdir()
            command = [*wrapper, sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
            env = os.environ | {"HOME": str(own), "TMPDIR": str(own)}
            process = stack.enter_context(subprocess.Popen(command, cwd=own, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def start():
            port = free_port()
            address = f"tcp://127.0.0.1:{port}"
            launch("scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")
            blind = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", project, "--tmpfs", home]
            options = ["--no-nanny", "--nthreads", "2", "--dashboard-address", "127.0.0.1:0"]
            workers = [launch("worker", address, *options, wrapper=blind) for _ in range(2)]
            with Client(address, timeout=120, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            return address, workers

        yield start


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def model(request):
    """Its answers depend on the worker's own search, sandbox and copy of the skill."""
    if "job" in request.text:
        return request.results[0] if request.step else call("Bash", command="cat in.txt ../skills/pdf/word > out.txt")
    if not request.step:
        return call("SkillSearch", query="staple sheets" if int(request.last[-1]) % 3 else "zebra stripes")
    return call("Skill", skill=request.last[2:].partition(":")[0]) if request.step == 1 else "Done."


def test_results_equal_the_local_run_though_a_worker_is_killed(cli, serve, pdf, write_skill, cluster, sandbox):
    checks = [{"file": "out.txt", "contains": "in GOOD"}, {"script": "test -s out.txt"}]
    tasks = [{"prompt": "job", "files": ["evals/files/in.txt"], "assertions": checks}]
    pdf(QUERIES, tasks=tasks, body="Staple the sheets.", files={"word": "GOOD", "evals/files/in.txt": "in "})
    write_skill("animals", files={"evals/triggers.json": json.dumps({"should_trigger": ["zebra stripes"]})})
    # Four requests at once means that both workers are in the middle of trials.
    busy = threading.Barrier(4, action=lambda: workers[0].kill(), timeout=60)
    arrivals = iter(range(10_000))
    serve(lambda request: (next(arrivals) < 4 and busy.wait(), model(request))[1])
    address, workers = cluster()

    def run(*options):
        triggers = cli("eval", "triggers", "pdf", "--runs", 1, "--json", "--fresh", *options)
        tasks = cli("eval", "tasks", "pdf", "--runs", 1, "--json", "--fresh", *options)
        assert triggers.json["trials"]["errors"] == tasks.json["trials"]["errors"] == 0, triggers.stderr + tasks.stderr
        return triggers.json["queries"], triggers.json["recall"], [run["expectations"] for run in tasks.json["runs"]]

    remote = run("--scheduler", address)
    assert workers[0].poll() is not None
    assert cli("eval", "triggers", "pdf", "--runs", 1, "--json").json["trials"]["reused"] == 8
    assert remote == run()
    assert (remote[1]["count"], remote[0][0]["fired_instead"]) == (5, {"animals": 1})
    assert [grades[0]["passed"] for grades in remote[2]] == [True, False]


def test_a_wrong_address_is_a_clear_error(cli, serve, pdf):
    pdf(QUERIES)
    serve([])
    done = cli("eval", "triggers", "pdf", "--scheduler", "nonsense://127.0.0.1:1")
    assert done.exit_code == 2
    assert "Cannot reach a Dask scheduler" in done.stderr
