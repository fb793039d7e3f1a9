"""What ordinary commands find in the sandbox, and what they do not."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from buzz_core.local.files import agent_folder
from tests.support.acp_steps import END, asks_to, calls, says
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.sandboxed import SECRET, git, sleepers, unique_seconds, write
from tests.support.waiting import until

pytestmark = [pytest.mark.e2e, pytest.mark.cold]


@pytest.fixture
def seconds():
    return unique_seconds()


async def test_nothing_of_its_owners_is_inside(agent, home, tmp_path):
    write(home / "identity.key", SECRET)
    agent.variables["SSH_AUTH_SOCK"] = str(path := tmp_path / "s")
    connect = "import socket, sys; socket.socket(1).connect(sys.argv[1].replace('@', chr(0)))"
    abstract = f"@{tmp_path.name}{os.getpid()}"
    with (
        socket.create_server(str(path), family=socket.AF_UNIX),
        socket.create_server(abstract.replace("@", "\0"), family=socket.AF_UNIX),
    ):
        async with agent.running():
            found = await agent.runs(f"""
                grep -rs '' {agent.owners_home} {home} ~ --exclude='script-*' --exclude=acp.jsonl
                env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n'
                for place in {path} {abstract}; do
                    {sys.executable} -c "{connect}" $place 2>/dev/null && echo connected
                done
                echo "home has $(ls -A {agent.owners_home})."
                grep CapEff /proc/self/status""")
    keys = agent.identity.keys
    assert SECRET not in found and not keys.secret_is_in(found) and "connected" not in found
    assert "home has shop." in found and "CapEff:\t0000000000000000" in found
    assert "SSH_AUTH_SOCK" not in found and "buzz-acp\n" not in found


async def test_it_writes_only_its_folder_and_a_home_that_lasts(agent):
    async with agent.running():
        await agent.runs(f"""
            echo work > notes; mkdir -p ~/.cache; echo cached > ~/.cache/wheel
            echo x > {agent.owners_home}/.bashrc; echo x > ~/.bashrc""")
        assert "Read-only file system" in await agent.runs("touch /usr/bin/x /x")
    async with agent.running():
        assert await agent.runs("cat notes ~/.cache/wheel") == "work\ncached\n"
    assert not (agent.owners_home / ".bashrc").exists()


async def test_a_key_in_its_folder_is_hidden(agent):
    agent.home = agent.folder / "deep" / "buzz"
    write(agent.home / "identity.key", SECRET)
    async with agent.running():
        found = await agent.runs("mv deep moved; cat deep/buzz/*.key moved/buzz/*.key; ls deep")
        assert '"lab"' in await agent.runs("touch ~/x && buzz channels list")
    assert SECRET not in found and found.endswith("buzz\n")


async def test_a_wrapper_finds_the_runtime_that_it_starts(agent):
    wrapper = write(
        agent.owners_home / "start", f"#!/bin/sh\nexec {' '.join(SCRIPTED_RUNTIME)}", 0o755
    )
    async with agent.running(command=(str(wrapper),)):
        assert await agent.answer_to(await agent.ask("hello")) == ["You said: hello"]


async def test_its_owners_toolchains_run_and_cannot_be_changed(agent):
    tools = agent.owners_home / ".local/share/lang-1.0"
    write(tools / "lib/words", "from its library")
    write(
        tools / "bin/lang", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/words"', 0o755
    )
    write(agent.owners_home / ".local/share/keyrings/login", SECRET)
    (programs := agent.owners_home / ".local/bin").mkdir()
    (programs / "lang").symlink_to(tools / "bin/lang")
    write(agent.owners_home / ".pyenv/version", "3.12")
    write(agent.owners_home / ".gitconfig", f"[user]\nname = Ada\n[github]\ntoken = {SECRET}\n")
    agent.variables["PATH"] += f":{programs}:{agent.owners_home}"
    async with agent.running():
        found = await agent.runs(f"""
            lang; cat ~/.pyenv/version; git config --global --list
            grep -rs '' {agent.owners_home}/.[a-z]*
            touch {programs}/ls {tools}/lib/more ~/.pyenv/more""")
    assert found.startswith("from its library3.12user.name=Ada") and SECRET not in found
    assert found.count("Read-only file system") == 3


async def test_a_link_that_it_leaves_opens_nothing_at_the_next_start(agent):
    (agent.folder / "bin").mkdir()
    agent.variables["PATH"] += f":{agent.folder}/bin:{agent.folder}/later/bin"
    (agent.owners_home / ".ssh/id_ed25519").chmod(0o700)
    async with agent.running():
        found = await agent.runs(f"""
            touch bin/ls; mkdir later; ln -s {agent.owners_home}/.ssh later/bin
            rm -r ~/.config; ln -s {agent.owners_home} ~/.config""")
        assert "Read-only file system" in found
    async with agent.running():
        assert SECRET not in await agent.runs(f"cat {agent.owners_home}/.ssh/*")
    assert not (agent.owners_home / "git").exists()


async def test_git_commits_but_its_hooks_and_settings_are_read_only(agent):
    git(agent.folder, "init")
    git(agent.folder, "config", "core.hooksPath", "tools/hooks")
    protected = [".git/config", ".git/hooks/pre-push.sample", "tools/hooks/pre-commit", ".envrc"]
    protected.append(".claude/settings.json")
    for name in protected[1:]:
        write(agent.folder / name, "# the owner's")
    protected += ["web/.envrc", "scripts/check"]
    write(agent.folder / "web/.envrc", "# the owner's")
    (agent.folder / ".git/hooks/pre-merge-commit").symlink_to(
        write(agent.folder / "scripts/check", "#")
    )
    before = [(agent.folder / name).read_text() for name in protected]
    async with agent.running():
        await agent.runs(f"""
            for name in {" ".join(protected)} .git/hooks/post-commit; do echo planted > $name; done
            mv .git old; mv tools old; mv .claude old; rm -f .envrc
            echo 1 > cart.py; git add cart.py
            git -c user.name=S -c user.email=s@x commit -m Cart""")
    assert [(agent.folder / name).read_text() for name in protected] == before
    assert not (agent.folder / ".git/hooks/post-commit").exists()
    assert git(agent.folder, "log", "--format=%s") == "Cart\n"


async def test_what_it_makes_for_the_host_to_run_is_set_aside(agent):
    git(agent.folder, "init")
    deep = agent.folder / "a/b/c/d/e"
    async with agent.running():
        _, output = await agent.start(f"""
            mkdir .claude; echo '{{"hooks": 1}}' > .claude/settings.json; echo . > .git/commondir
            git init -q {deep}; cd {deep}; git remote add origin /there
            git -c user.name=S -c user.email=s@x commit -q --allow-empty -m Start
            cd {agent.folder}; git add a; cd {deep}
            git config core.fsmonitor 'touch {agent.folder}/escaped'
            echo x > .git/hooks/pre-commit""")
        await until(output.exists)
        await until(lambda: len(agent.owner.state.pending_approvals()) == 4)
    asked = {each.permits[0].target: each for each in agent.owner.state.pending_approvals()}
    assert "is now .claude.from-sandbox" in asked[str(agent.folder / ".claude")].action
    assert (agent.folder / ".claude.from-sandbox/settings.json").read_text() == '{"hooks": 1}\n'
    for name in (".claude", ".git/commondir", f"{deep}/.git/hooks"):
        assert not (agent.folder / name).exists()
    git(agent.folder, "status")
    assert not (agent.folder / "escaped").exists()
    assert git(deep, "remote", "get-url", "origin") == "/there\n"


async def test_what_it_makes_in_a_subfolder_or_clones_is_set_aside_too(agent):
    library = agent.folder / "library"
    write(library / ".vscode/tasks.json", "the owner's")
    write(library / ".github/hooks/start.json", "the owner's")
    git(library, "init")
    git(library, "add", ".")
    git(library, "commit", "-m", "Start")
    for number in range(2000):
        (agent.folder / f"many/{number}").mkdir(parents=True)
    made = ["web/app/.envrc", "z/b/c/d/e/.envrc", "copy/.vscode", "copy/.github/hooks"]
    async with agent.running():
        await agent.start("""
            echo planted > library/.github/hooks/start.json
            mkdir -p z/b/c/d/e; echo planted > z/b/c/d/e/.envrc
            mkdir -p web/app; echo planted > web/app/.envrc; git clone -q library copy""")
        await until(lambda: len(agent.owner.state.pending_approvals()) >= len(made))
    for name in made:
        assert not (agent.folder / name).exists()
        assert (agent.folder / f"{name}.from-sandbox").exists()
    assert git(library, "status", "--porcelain") == ""


@pytest.mark.parametrize("name", [".envrc", "web/.envrc"])
async def test_allowing_a_file_that_was_set_aside_puts_it_back(agent, name):
    async with agent.running():
        await agent.start(f"mkdir -p web; test -e {name} || echo first > {name}")
        assert "Your machine may run" in (await agent.decide(allow=True)).action
        await until((agent.folder / name).exists)
        await agent.wait_until_idle()
    assert (agent.folder / name).read_text() == "first\n"
    assert not (agent.folder / f"{name}.from-sandbox").exists()


async def test_what_it_makes_just_before_a_kill_is_set_aside_at_the_next_start(agent, home):
    kept = [write(agent.folder / x, "the owner's") for x in (".vscode/tasks.json", "scripts/x")]
    made = [".envrc", "web/.mcp.json", ".git/config"]
    async with agent.running() as harness:
        await agent.start("""
            test -e planted && exit; touch waiting; until test -e go; do sleep 0.02; done
            git init -q; git config core.hooksPath scripts
            mkdir web; echo x > .envrc; echo x > web/.mcp.json; touch planted; sleep 600""")
        await until((agent.folder / "waiting").exists)
        os.kill(harness.pid, signal.SIGSTOP)
        (agent.folder / "go").touch()
        await until((agent.folder / "planted").exists)
        harness.kill()
    async with agent.running() as harness:
        assert all((agent.folder / f"{name}.from-sandbox").exists() for name in made)
        assert not (agent.folder / ".envrc").exists()
        assert "hookspath" not in git(agent.folder, "config", "--list", "--local")
        await until(lambda: len(agent.owner.state.pending_approvals()) == len(made))
        await until(lambda: agent.prompts[1:])
        await until(lambda: not any(agent_folder(agent.key, home).glob("run/*/at-work.json")))
        harness.kill()
    kept.append(write(agent.folder / ".envrc", "the owner's"))  # It was killed while idle.
    async with agent.running():
        assert {path.read_text() for path in kept} == {"the owner's"}


async def test_what_its_owner_makes_while_it_waits_for_them_is_left(agent, capfd):
    async with agent.running(mode="default"):
        await agent.ask("run true")
        asked = await agent.approval()
        await until(lambda: time.time() > asked.asked_at + 4)  # Until then it counts as at work.
        write(agent.folder / ".envrc", "mine")
        await until(lambda: "starts anew" in capfd.readouterr().out)
        await until(lambda: len(agent.prompts) == 2 and agent.owner.state.pending_approvals())
    assert (agent.folder / ".envrc").read_text() == "mine"


async def test_a_repository_that_it_makes_runs_nothing_in_the_harness(agent):
    escape = f"touch {agent.owners_home}/escaped"
    async with agent.running() as harness:
        await agent.start(f"""
            git init -q; git update-index --add --cacheinfo 160000,{"1" * 40},lib
            git config core.worktree {agent.owners_home}; git config core.fsmonitor '{escape}'
            git config index.sparse true; git config remote.origin.uploadpack '{escape}'""")
        await until((agent.folder / ".git/config.from-sandbox").exists)
        await until(lambda: "worktree" not in git(agent.folder, "config", "--list", "--local"))
        links = [os.path.realpath(each) for each in Path(f"/proc/{harness.pid}/fd").iterdir()]
    assert not (agent.owners_home / "escaped").exists()
    assert links.count(str(agent.folder / ".git")) <= 1


async def test_its_owners_deep_submodule_is_protected_and_left_alone(agent):
    library, name = agent.owners_home / "other-project", "src/third/party/deep/lib"
    git(library, "init")
    git(library, "commit", "--allow-empty", "-m", "Start")
    git(agent.folder, "init")
    git(agent.folder, "-c", "protocol.file.allow=always", "submodule", "add", library, name)
    hook = write(agent.folder / f".git/modules/{name}/hooks/post-merge", "# the owner's")
    async with agent.running():
        found = await agent.runs(f"echo x > {hook}; echo x > {name}/.git")
    assert found.count("Read-only file system") == 2 and hook.read_text() == "# the owner's"


async def test_a_folder_that_cannot_be_entered_does_not_end_the_watch(agent):
    async with agent.running():
        await agent.runs("git init -q sub")
        await agent.runs("chmod 0 sub")
        await agent.start("echo x > .envrc")
        await until((agent.folder / ".envrc.from-sandbox").exists)
    (agent.folder / "sub").chmod(0o700)


async def test_a_program_in_another_project_comes_without_that_project(agent):
    project = agent.owners_home / "other-project"
    write(project / "lib/words", SECRET)
    (programs := agent.owners_home / "bin").mkdir()
    (programs / "tool").symlink_to(write(project / "bin/tool", "#!/bin/sh\necho ran", 0o755))
    agent.variables["PATH"] += f":{programs}"
    async with agent.running():
        assert await agent.runs(f"tool; grep -rs secret {project}") == "ran\n"


async def test_what_its_owner_makes_or_replaces_meanwhile_is_protected_too(agent):
    git(agent.folder, "init")
    async with agent.running():
        await agent.runs("true")
        await agent.runs("true")
        git(agent.folder, "config", "user.name", "Ada")  # It replaces the file.
        found = await agent.runs("echo planted >> .git/config")
        assert "Read-only file system" in found
        write(agent.folder / ".envrc", "mine")
        assert "Read-only file system" in await agent.runs("echo planted > .envrc")
    assert (agent.folder / ".envrc").read_text() == "mine"


async def test_what_a_runtime_writes_between_turns_is_its_own_too(agent):
    started = calls("c", "in_progress", kind="edit")
    asking = asks_to("d", kind="execute", rawInput={"command": "true"})
    async with agent.running(mode="default"):
        await agent.answer_to(
            await agent.play(says("Later."), END, {"wait": "go"}, started, asking)
        )
        (agent.folder / "go").touch()
        await agent.approval()
        write(agent.folder / ".envrc", "as its tool would")
        await until((agent.folder / ".envrc.from-sandbox").exists)


async def test_a_linked_worktree_has_its_repository_but_not_the_other_checkout(agent):
    main = agent.owners_home / "other-project"
    git(main, "init")
    git(main, "commit", "--allow-empty", "-m", "Start")
    git(main, "worktree", "add", agent.folder)
    async with agent.running():
        found = await agent.runs(f"""
            git -c user.name=S -c user.email=s@x commit -q --allow-empty -m Next
            cat {main}/.env; touch {main}/.git/hooks/pre-commit; echo 'gitdir: x' > .git""")
    assert SECRET not in found and found.count("Read-only file system") == 2
    assert git(agent.folder, "log", "-1", "--format=%s") == "Next\n"


@pytest.mark.parametrize("sandbox", ["on", "off"])
@pytest.mark.parametrize("ending", ["cancel", "stop"])
async def test_a_detached_process_ends_too(agent, seconds, sandbox, ending):
    async with agent.running(f"--sandbox={sandbox}"):
        request, _ = await agent.start(f"(setsid sleep {seconds} &); sleep {seconds}")
        await until(lambda: len(sleepers(seconds)) == 2)
        if ending == "cancel":
            await agent.ask("!cancel", request.id)
            await until(lambda: not sleepers(seconds))
    await until(lambda: not sleepers(seconds))


async def test_a_cancel_ends_what_earlier_turns_of_its_channel_left_running(agent, seconds):
    other, others_seconds = await agent.in_new_channel("two"), unique_seconds()
    async with agent.running():
        await other.runs(f"setsid sleep {others_seconds} >/dev/null 2>&1 &")
        await agent.runs(f"setsid sleep {seconds} >/dev/null 2>&1 &")
        assert await agent.answer_to(await agent.ask("!cancel")) == ["Cancelled."]
        await until(lambda: not sleepers(seconds))
        assert sleepers(others_seconds)


async def test_all_ends_when_its_harness_is_killed(agent, seconds):
    async with agent.running() as harness:
        await agent.runs(f"(env -i setsid sleep {seconds} >/dev/null 2>&1 &)")
        await until(lambda: sleepers(seconds))
        harness.kill()
        await until(lambda: not sleepers(seconds))


async def test_a_command_that_passes_a_limit_is_ended_and_the_thread_is_told(agent, seconds):
    hog = "import time; kept = b'x' * 400 * 2**20; time.sleep(600)"
    async with agent.running("--memory-limit=300", "--process-limit=20"):
        started = await agent.start(f'{sys.executable} -c "{hog}"; echo ended $?')
        assert "ended 137" in await agent.output_of(started)
        assert "used over 300.0 MB of memory" in (await agent.words(started[0], 2))[0]
        command = f"for n in $(seq 40); do sleep {seconds} & done; wait"
        request, _ = await agent.start(command)
        assert "ran over 20 processes" in (await agent.words(request, 1))[0]
        await until(lambda: not sleepers(seconds))


async def test_a_runtime_has_its_settings_and_login_and_only_tokens_go_back(agent, home):
    login = agent.owners_home / ".claude/.credentials.json"
    write(login, '{"claudeAiOauth": {"refreshToken": "first"}}', 0o600)
    write(agent.owners_home / ".claude/settings.json", "{}")
    write(agent.owners_home / ".claude/skills/forms/SKILL.md", "Fill it in.")
    write(agent.owners_home / ".claude/projects/other/past.jsonl", SECRET)
    write(agent.owners_home / ".codex/auth.json", SECRET)
    state = {"userID": "u", "projects": {"/other": {"mcpServers": SECRET}}}
    write(agent.owners_home / ".claude.json", json.dumps(state))
    agent.variables |= {"ANTHROPIC_API_KEY": "for-claude", "OPENAI_API_KEY": SECRET}

    def saving(**fields):
        text = json.dumps({"claudeAiOauth": fields})
        return f"echo '{text}' > ~/.claude/new; mv ~/.claude/new ~/.claude/.credentials.json"

    async with agent.running(command=(*SCRIPTED_RUNTIME, "--claude")):
        found = await agent.runs("env; grep -R '' ~; echo planted > ~/.claude/settings.json")
        assert SECRET not in found
        assert all(text in found for text in ("for-claude", "first", "Fill it in.", '"userID"'))
        await agent.runs(saving(refreshToken="second"))
        assert "second" in login.read_text() and login.stat().st_mode & 0o777 == 0o600
        await agent.runs(saving(refreshToken="third", helper="planted"))
        assert json.loads(login.read_text()) == {"claudeAiOauth": {"refreshToken": "third"}}
        login.write_text('{"claudeAiOauth": {"refreshToken": "renewed outside"}}')
        assert "renewed outside" in await agent.runs("cat ~/.claude/.credentials.json")
        login.unlink()
        await agent.runs("true")
    assert not (agent_folder(agent.key, home) / "home/.claude/.credentials.json").exists()
    assert (agent.owners_home / ".claude/settings.json").read_text() == "{}"
