"""A project's checks, run by a real harness."""

import json

import pytest

from buzz_agents.checkouts.source import project_settings
from buzz_agents.landing.verifying import verified
from buzz_core.errors import InvalidInput
from buzz_core.protocol.tasks.checks import CheckState
from buzz_core.protocol.tasks.controls import TaskControl
from tests.support.landing import as_owner, edit
from tests.support.project import until_there
from tests.support.sandboxed import git, sleepers, unique_seconds, write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def name_checks(dev, **checks):
    lines = "".join(f"{name} = {json.dumps(command)}\n" for name, command in checks.items())
    write(dev.folder / ".buzz.toml", f"[checks]\n{lines}")
    git(dev.folder, "add", ".")
    git(dev.folder, "commit", "-m", "Name the checks")


async def checked(dev, root, state):
    def has_it():
        run = (task := dev.task(root)) and task.checks
        return run and run.state is state and run

    return await until(has_it, lambda: f"{dev.task(root)}")


async def test_nothing_outside_the_tree_makes_one_pass_and_a_failure_blocks_a_landing(dev):
    write(dev.folder / ".venv/pyvenv.cfg", "")
    name_checks(
        dev,
        tree="sleep 600 & grep -q 'new 3' cart.py && git ls-files | grep -q added && test -d .venv",
        alone="! env | grep -e BUZZ_PRIVATE -e BUZZ_SIGNER -e DEPLOY_TOKEN && ! cat ~/../.ssh/*",
        ignored="ls out/pass || ls .venv/pass || ls .env",
        home="ls ~/pass || ls /tmp/pass",
    )
    async with dev.running():
        root, _ = await dev.works(
            f"{edit(3)}; mkdir out; touch added out/pass .venv/pass .env ~/pass /tmp/pass\n"
            "printf '[checks]\\nhome = \"true\"\\n' >.buzz.toml"
        )
        assert (await checked(dev, root, CheckState.FAILED)).failed == ["ignored", "home"]
        refused = await as_owner(dev, "land", root.id)
        assert refused.code == 4 and "fails: ignored, home" in refused.err
        assert (await as_owner(dev, "fix", root.id)).json
        await until(lambda: "The project's check home fails" in dev.prompts[-1])
        await dev.wait_until_idle()
        assert (await as_owner(dev, "land", root.id, "--skip-checks")).code == 0
    results = {"tree": True, "alone": True, "ignored": False, "home": False}
    assert verified(dev.folder, "HEAD").facts.work.checks == results


async def test_what_would_land_is_checked_again_without_the_owners_uncommitted_work(dev):
    name_checks(dev, tests="test ! -e later && test -e needed")
    write(dev.folder / "needed", "")
    async with dev.running():
        root, _ = await dev.works(edit(3))
        await checked(dev, root, CheckState.PASSED)
        assert "fails once it is merged" in (await as_owner(dev, "land", root.id)).err

        write(dev.folder / "later", "")
        git(dev.folder, "add", ".")
        git(dev.folder, "commit", "-m", "Later")
        assert "fails once it is merged" in (await as_owner(dev, "land", root.id)).err

        git(dev.folder, "rm", "later")
        git(dev.folder, "commit", "-m", "Sooner")
        write(dev.folder / "README.md", "Uncommitted")
        assert (await as_owner(dev, "land", root.id)).code == 0
    assert verified(dev.folder, "HEAD").facts.work.checks == {"tests": True}


async def test_a_run_ends_with_a_new_turn_a_stop_or_a_discard_and_follows_a_restart(dev, home):
    first, second = unique_seconds(), unique_seconds()
    name_checks(dev, tests="sleep $(cat seconds)")
    async with dev.running():
        root, _ = await dev.works(f"echo {first} >seconds")
        await until(lambda: sleepers(first))
        await dev.works("rm seconds", root)
        await until(lambda: not sleepers(first))
        await dev.works(f"echo {second} >seconds", root)
        await until(lambda: sleepers(second))
    await until(lambda: not sleepers(second))
    async with dev.running() as harness:
        await until(lambda: sleepers(second))
        harness.kill()
        await harness.wait()
    await until(lambda: not sleepers(second))
    async with dev.running():
        await until(lambda: sleepers(second))
        await dev.control(root, TaskControl.DISCARD)
        await until(lambda: not (sleepers(second) or dev.task(root).checks))
    assert not list(home.glob("tasks/**/cart.py"))


async def test_with_no_sandbox_they_run_only_when_asked(dev):
    ran, go, seconds = dev.logs / "ran", dev.logs / "go", unique_seconds()
    name_checks(dev, tests=f"echo >>{ran}; {until_there(go)}; sleep {seconds} & grep new cart.py")
    async with dev.running("--sandbox=off", mode="bypass-permissions"):
        root, _ = await dev.works(edit(3))
        assert (await dev.task_when(root)).checks is None
        await dev.control(root, TaskControl.CHECK)
        await until(ran.exists)
    go.touch()
    async with dev.running("--sandbox=off", mode="bypass-permissions"):
        await until(lambda: dev.task(root).checks is None)
        assert "new 3" in (await as_owner(dev, "check", root.id)).json["logs"]["tests"]
        write(dev.folder / ".buzz.toml", "checks = 1")
        for command in ("check", "land"):
            assert "a name and a command" in (await as_owner(dev, command, root.id)).complaint
    assert ran.read_text() == "\n\n"
    await until(lambda: not sleepers(seconds))


SETTINGS = '[checks]\ntests = "pytest -q"\n'


@pytest.mark.parametrize(
    "text",
    [SETTINGS.replace("\n", "\r\n"), f"\ufeff{SETTINGS}", SETTINGS.replace("checks", "Checks")],
)
def test_settings_as_other_editors_save_them(tmp_path, text):
    (tmp_path / ".buzz.toml").write_bytes(text.encode())
    assert project_settings.read(tmp_path).checks == (("tests", "pytest -q"),)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('checks = "pytest"', "a name and a command"),
        ('[[checks]]\ntests = "pytest"', "a name and a command"),
        ('[checks]\ntests = ["pytest"]', "a name and a command"),
        ('[checks]\ntests = " "', "a name and a command"),
        ('[checks]\n"a\\nb" = "pytest"', "plain name"),
        ("[checks]\n" + "".join(f'n{n} = "x"\n' for n in range(21)), "can have 20"),
        ("[checks]\ntests = pytest", "not TOML"),
        ('[checks]\na = "x"\n[CHECKS]\nb = "x"', "twice"),
    ],
)
def test_bad_settings_are_refused_with_a_reason(tmp_path, text, reason):
    write(tmp_path / ".buzz.toml", text)
    with pytest.raises(InvalidInput, match=reason):
        project_settings.read(tmp_path)


async def test_none_passes_on_what_another_check_or_task_has_written(dev):
    name_checks(
        dev,
        first="test ! -e ~/planted && touch ~/planted",
        format="sed -i s/bad/good/ added && touch made",
        tests="grep good added || ls made",
    )
    async with dev.running():
        for _ in range(2):
            root, _ = await dev.works("echo bad >added")
            assert (await checked(dev, root, CheckState.FAILED)).failed == ["tests"]
