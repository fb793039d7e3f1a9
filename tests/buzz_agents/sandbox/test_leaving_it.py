"""The ways out: hosts, the machine's ports, paths and variables."""

import shlex
import socket
import sys

import pytest

from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.protocol.agents.approvals import Scope
from buzz_core.protocol.agents.permits import Permit, PermitKind, PermitRule
from tests.support import activity
from tests.support.acp_steps import END, calls, says
from tests.support.sandboxed import SECRET, git, web, write
from tests.support.waiting import until

pytestmark = [pytest.mark.e2e, pytest.mark.cold]

_FETCH = """
import sys, urllib.error, urllib.request
try:
    print(urllib.request.urlopen(sys.argv[1]).read().decode(), end="")
except urllib.error.HTTPError as error:
    print(error.code, error.read().decode(), end="")
except OSError as error:
    print(error)
"""


def fetch(url):
    return shlex.join([sys.executable, "-IS", "-c", _FETCH, url])


def failed(command, output):
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    return calls("c", "failed", kind="execute", rawInput={"command": command}, content=content)


async def test_package_sources_and_its_model_are_open(agent, internet):
    async with web() as model:
        agent.variables["OPENAI_BASE_URL"] = f"http://localhost:{model.port}/v1"
        agent.variables["PIP_INDEX_URL"] = "http://mirror.example.org/simple"
        urls = ["http://proxy.golang.org/a?b", "$PIP_INDEX_URL", "$OPENAI_BASE_URL"]
        async with agent.running():
            script = "\n".join(fetch("URL").replace("URL", f'"{url}"') for url in urls)
            assert await agent.runs(script) == "welcome\n" * 3
    assert internet.hosts == ["proxy.golang.org:80", "mirror.example.org:80"]
    assert (
        internet.requests[0].startswith("GET http://proxy.golang.org:80/a?b HTTP/1.1\r\n")
        and len(model.requests) == 1
    )


async def test_another_host_waits_for_its_owner_who_is_asked_once(agent, internet):
    async with agent.running():
        started = await agent.start(f"{fetch('http://example.org/')}\n" * 3)
        await agent.approval()
        assert internet.hosts == []
        approval = await agent.decide(allow=True, scope=Scope.THREAD)
        assert approval.permits == (Permit(PermitKind.HOST, "example.org"),)
        assert await agent.output_of(started) == "welcome\n" * 3
        assert await agent.runs(fetch("http://example.org/"), started[0].id) == "welcome\n"

        elsewhere = await agent.start(fetch("http://example.org/"))
        await agent.decide(allow=False, reason="Use the fixture.")
        answer = await agent.output_of(elsewhere)
        assert answer.startswith("403") and "Use the fixture." in answer

        await agent.start(fetch("http://example.org:8080/"), started[0].id)
        assert (await agent.decide(allow=False)).permits[0].target == "example.org:8080"
    assert len(internet.hosts) == 4


async def test_a_step_that_is_denied_a_host_fails_whatever_its_exit_code(agent, internet):
    def running(id_, line):
        began, ended = activity.command(id_, line)
        return began, {"run": line}, ended

    ask = "buzz sandbox request --host c.test 2>why; echo $? >code"
    lines = [fetch("http://a.test/"), fetch("http://b.test/"), ask, "true"]
    steps = [step for id_, line in enumerate(lines) for step in running(str(id_), line)]
    async with agent.running("--session-policy=thread"):
        question = await agent.play(*steps, says("Done."), END)
        for allow in (False, True, False):
            await agent.decide(allow=allow)
        shown = await activity.steps_when(agent.owner, agent, question.id, activity.ended(4))
    blocked, done = ("failed", "blocked by the sandbox"), ("done", "")
    assert [line[2:] for line in activity.lines(shown)] == [blocked, done, blocked, done]
    assert (agent.folder / "code").read_text() != "0\n"
    assert "c.test" in (agent.folder / "why").read_text()


async def test_a_download_that_its_owner_allows_asks_no_more(agent, internet):
    async with web() as service, agent.running(mode="default"):
        for url in ("http://example.org/", f"http://localhost:{service.port}/"):
            request = await agent.ask(f"run curl -sSf -O {url}data")
            assert (await agent.decide(allow=True)).is_command
            assert await agent.answer_to(request) == ["The owner said yes"]
    assert len(internet.requests) == len(service.requests) == 1


async def test_a_revoked_rule_cuts_the_connection_with_no_restart(agent, internet):
    rules = ApprovalApi(agent.owner.client.http)
    await rules.add_rule(
        rule := PermitRule.new(agent.key, (Permit(PermitKind.HOST, "*.example.org"),))
    )
    async with agent.running():
        started = await agent.start(fetch("http://docs.example.org/endless"))
        await until(lambda: internet.requests)
        await rules.revoke(rule)
        await agent.output_of(started)
        await agent.start(fetch("http://docs.example.org/"))
        assert (await agent.approval()).permits[0].target == "docs.example.org"


async def test_a_name_that_leads_to_this_machine_is_refused_though_allowed(agent):
    async with web() as service, agent.running():
        started = await agent.start(fetch(f"http://127.1:{service.port}/"))
        await agent.decide(allow=True)
        assert "leads to this machine" in await agent.output_of(started)
    assert service.requests == []


async def test_a_port_of_the_machine_is_closed_until_it_is_granted(agent):
    async with web() as service, agent.running():
        get = fetch(f"http://127.0.0.1:{service.port}/")
        assert "Connection refused" in await agent.runs(get)
        started = await agent.start(f"buzz sandbox request --host localhost:{service.port}\n{get}")
        await agent.decide(allow=True)
        assert (await agent.output_of(started)).endswith("welcome\n")
        assert "Connection refused" in await agent.runs(get)
    assert len(service.requests) == 1


async def test_its_own_server_is_its_own(agent):
    async with web() as service, agent.running():
        write(agent.folder / "index.html", "mine\n")
        serve = f"{sys.executable} -m http.server -b 127.0.0.1 {service.port} >/dev/null 2>&1 &"
        get = fetch(f"http://127.0.0.1:{service.port}/")
        assert await agent.runs(f"{serve}\nuntil {get} | grep mine; do :; done") == "mine\n"


async def test_a_blocked_path_is_put_to_its_owner_and_is_there_once_granted(agent):
    path = write(agent.owners_home / "data/prices.csv", "tea,3\n")
    async with agent.running():
        output = await agent.runs(f"cat {path}")
        request = await agent.play(failed(f"cat {path}", output), says("It is not there."), END)
        approval = await agent.decide(allow=True, scope=Scope.THREAD)
        assert approval.permits == (Permit(PermitKind.READ, str(path)),)
        assert f"cat {path}" in approval.action
        await until(lambda: any(f"read {path}" in each for each in agent.prompts))
        await agent.wait_until_idle()
        found = await agent.runs(f"cat {path} ~/data/prices.csv; echo >> {path}", request.id)
        assert found.startswith("tea,3\ntea,3\n") and "Read-only file system" in found
        assert "No such file" in await agent.runs(f"cat {path}")


async def test_in_a_subfolder_git_asks_for_the_repository(agent):
    root = agent.folder
    git(root, "init", "-q")
    agent.folder = write(root / "docs/notes.md", "tea\n").parent
    async with agent.running("--work-in=place"):
        for kind, path in ((PermitKind.READ, root), (PermitKind.WRITE, root / ".git")):
            output = await agent.runs("git add notes.md")
            await agent.play(failed("git add notes.md", output), END)
            approval = await agent.decide(allow=True, scope=Scope.ALWAYS)
            assert approval.permits == (Permit(kind, str(path)),)
            await until(lambda said=str(approval.permits[0]): any(said in x for x in agent.prompts))
            await agent.wait_until_idle()
        found = await agent.runs("git add notes.md; git status -s .; touch ../.git/hooks/new")
    assert found.startswith("A  notes.md\n") and "Read-only file system" in found


async def test_a_variable_is_passed_by_a_rule_and_gone_when_that_is_revoked(agent):
    rules = ApprovalApi(agent.owner.client.http)
    async with agent.running():
        started = await agent.start(
            'test -n "$DEPLOY_TOKEN" || buzz sandbox request --variable DEPLOY_TOKEN --why Deploy\n'
            'echo "[$DEPLOY_TOKEN]"'
        )
        approval = await agent.decide(allow=True, scope=Scope.ALWAYS)
        assert "Deploy" in approval.action and SECRET not in str(approval)
        await until(lambda: started[1].exists() and SECRET in started[1].read_text())
        await agent.wait_until_idle()
        await rules.revoke((await rules.rules())[0])
        assert await agent.runs('echo "[$DEPLOY_TOKEN]"') == "[]\n"


async def test_keys_and_the_whole_home_cannot_be_asked_for_nor_given(agent, home):
    key = write(home / "identity.key", SECRET)
    asked = [f"--read {key}", "--read '~/'", "--variable BUZZ_PRIVATE_KEY", "--host '*.org'"]
    async with agent.running(f"--allow-read={key}", f"--allow-read={home.parent}"):
        script = "\n".join(f"buzz sandbox request {each}; echo code $?" for each in asked)
        found = await agent.runs(f"{script}\ncat {key} {home}/agents/*/*.db")
    assert found.count("code 1") == 4 and SECRET not in found and "SQLite" not in found
    assert agent.owner.state.pending_approvals() == []


async def test_flags_open_what_they_name(agent, internet):
    (shared := agent.owners_home / "shared").mkdir()
    flags = ("--allow-host=example.org", f"--allow-write={shared}", "--allow-variable=DEPLOY_TOKEN")
    async with agent.running(*flags):
        await agent.runs(f"({fetch('http://example.org')}; echo $DEPLOY_TOKEN) > {shared}/out")
    assert (shared / "out").read_text() == f"welcome\n{SECRET}\n"


async def test_a_tunnel_goes_through_its_owners_proxy(agent, internet):
    write(
        agent.owners_home / ".npmrc",
        f"\ufeffregistry=https://npm.example.org/\r\n_auth={SECRET}\r\n",
    )
    async with agent.running():
        found = await agent.runs("curl -sp http://npm.example.org:443/; echo $npm_config_registry")
    assert found == "welcome\nhttps://npm.example.org/\n"
    assert internet.hosts == ["npm.example.org:443"] and internet.requests[0].startswith("GET / ")


async def test_a_granted_folder_keeps_its_hooks_and_sockets(agent, monkeypatch):
    git(other := agent.owners_home / "other-project", "init")
    monkeypatch.chdir(other)
    for number in range(2001):  # A search meets these before the folder below.
        (other / str(number)).touch()
    (other / "run").mkdir()
    with socket.create_server("run/s", family=socket.AF_UNIX):
        async with agent.running(f"--allow-write={other}"):
            found = await agent.runs(f"""
                cd {other}; touch new .git/hooks/pre-commit; test -S run/s && echo connectable
                buzz sandbox request --read {other}/run/s""")
    assert (other / "new").exists() and not (other / ".git/hooks/pre-commit").exists()
    assert "connectable" not in found and "a service of the machine" in found


async def test_a_workflow_cannot_call_a_host_for_it(agent):
    step = "{id: out, action: call_webhook, url: 'https://example.org/hook'}"
    write(agent.folder / "w.yaml", f"name: Out\ntrigger: {{on: webhook}}\nsteps: [{step}]\n")
    async with agent.running():
        found = await agent.runs("buzz workflows create --channel lab --yaml - < w.yaml")
    assert "leaves your sandbox" in found
