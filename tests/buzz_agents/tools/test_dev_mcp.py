import asyncio
import base64
import io
import json
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from PIL import Image

from buzz_agents.tools.dev import files
from buzz_core.client.api import transfers
from tests.support.mock_model import serving
from tests.support.processes import has_ended
from tests.support.programs import program, variables_for
from tests.support.relay import person
from tests.support.waiting import until


class Tools:
    def __init__(self, client):
        self.client = client

    async def text(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return "".join(block.text for block in result.content)

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def shell(self, command, **more):
        return json.loads(await self.text("shell", command=command, **more))

    async def picture(self, source, **more):
        (block,) = (await self.client.call_tool("view_image", {"source": source} | more)).content
        assert block.type == "image", block
        return Image.open(io.BytesIO(base64.b64decode(block.data)))


@pytest.fixture
def serve(tmp_path):
    @asynccontextmanager
    async def start(mode="auto", **variables):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        variables |= {"HOME": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")}
        launch = StdioServerParameters(command=program("buzz-dev-mcp"), cwd=tmp_path, env=variables)
        async with Client(launch, mode=mode) as client:
            yield Tools(client)

    return start


async def gone(pid):
    return await until(lambda: has_ended(int(pid)))


async def test_the_tools_have_upstreams_parameters(serve):
    async with serve(mode="legacy") as tools:
        listed = (await tools.client.list_tools()).tools
    assert {tool.name: " ".join(tool.input_schema["properties"]) for tool in listed} == {
        "shell": "command workdir timeout_ms",
        "read_file": "path offset limit workdir",
        "str_replace": "path old_str new_str replace_all workdir",
        "view_image": "source max_dim workdir",
        "todo": "todos",
        "_Stop": "",
        "_PostCompact": "",
    }


async def test_shell(serve, tmp_path):
    async with serve(BUZZ_PRIVATE_KEY="01" * 32) as tools:
        ran = await tools.shell(r"pwd; cat; printf 'a\xffb' >&2; exit 3", workdir="tmp")
        assert ran.pop("duration_ms") >= 0
        assert ran == {
            "exit_code": 3,
            "stdout": f"{tmp_path / 'tmp'}\n",
            "stderr": "a\ufffdb",
            "timed_out": False,
            "stdout_truncated": False,
            "stderr_truncated": False,
            "stdout_artifact": None,
            "stderr_artifact": None,
            "notes": [],
        }
        assert (await tools.shell("kill -9 $$"))["exit_code"] == 137
        assert "01" * 32 not in (await tools.shell("env"))["stdout"]
        assert (await tools.shell('cat "$BUZZ_PRIVATE_KEY_FILE"'))["stdout"] == "01" * 32
        assert "no folder" in await tools.error("shell", command="ls", workdir="nowhere")
        assert "could not be started" in await tools.error("shell", command="echo \0")
    assert list((tmp_path / "tmp").iterdir()) == []


async def test_long_output_leaves_a_tail_and_an_artifact_and_endless_output_is_ended(serve):
    async with serve() as tools:
        assert not (await tools.shell("seq 2000"))["stdout_truncated"]
        ran = await tools.shell("seq 9000 >&2")
        assert len(ran["stderr"]) == 8192 and ran["stderr"].endswith("\n9000\n")
        assert (first := Path(ran["stderr_artifact"])).read_text().split() == [
            *map(str, range(1, 9001))
        ]
        ran = await tools.shell("yes")
        assert (ran["exit_code"], ran["stdout"]) == (137, "y\n" * 4096)
        assert Path(ran["stdout_artifact"]).stat().st_size == 10 * 2**20
        assert "ended after 256 MB" in ran["notes"][0]
        for _ in range(7):
            await tools.shell("seq 3000")
        assert not first.exists() and len(list(first.parent.iterdir())) == 8


async def test_nothing_that_a_command_starts_outlives_it(serve, tmp_path):
    started = "until [ -s {0} ]; do sleep 0.01; done; cat {0}"
    async with serve() as tools:
        for number, how in enumerate(("", "nohup", "setsid", "env -i", "set -m;")):
            child = f"{how} sh -c 'echo $$ > {number}; exec sleep 600'"
            ran = await tools.shell(f"({child} &); {started.format(number)}")
            assert (ran["exit_code"], ran["notes"]) == (
                0,
                ["Ended 1 process that it had left running."],
            )
            await gone(ran["stdout"])
        ran = await tools.shell("trap '' TERM; sleep 600", timeout_ms=50)
        assert (ran["exit_code"], ran["timed_out"]) == (124, True)

        for name, end in (("cancelled", None), ("killed", psutil.Process.kill)):
            call = asyncio.create_task(
                tools.shell(f"sleep 600 & echo $! $PPID > p; mv p {name}; wait")
            )
            await until((tmp_path / name).exists)
            child, server = (tmp_path / name).read_text().split()
            end(psutil.Process(int(server))) if end else call.cancel()
            await asyncio.gather(call, return_exceptions=True)
            await gone(child)
    await until(lambda: not any((tmp_path / "tmp").iterdir()))


async def test_buzz_rg_and_tree_are_on_the_path_and_the_real_ones_win(serve, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "src/deep").mkdir(parents=True)
    (tmp_path / "src/deep/a.py").touch()
    async with serve(PATH=str(tmp_path / "bin"), BUZZ_SHELL=shutil.which("sh")) as tools:
        assert (await tools.shell("buzz --version"))["stdout"].startswith("buzz, version")
        assert (await tools.shell("tree src"))["stdout"] == "src\n└── deep/\n    └── a.py\n"
        ran = await tools.shell("rg word")
        assert ran["exit_code"] == 127 and "install ripgrep" in ran["stderr"]
        (tmp_path / "bin/rg").symlink_to(shutil.which("true"))
        assert (await tools.shell("command -v rg"))["stdout"] == f"{tmp_path}/bin/rg\n"
    async with serve(BUZZ_SHELL="/nowhere") as tools:
        assert "Set BUZZ_SHELL" in await tools.error("shell", command="ls")


async def test_reading_and_editing(serve, tmp_path):
    path = tmp_path / "run.sh"
    path.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\ntwo\r\n")
    path.chmod(0o751)
    (tmp_path / "link").symlink_to(path)
    (tmp_path / "binary").write_bytes(b"\x89PNG\0")
    (tmp_path / "huge").write_bytes(b"x" * (10 * 2**20 + 1))
    os.mkfifo(tmp_path / "pipe")
    async with serve() as tools:
        assert await tools.text("read_file", path="run.sh", limit=2) == (
            "run.sh (lines 1-2 of 4)\n1:one\n2:two\n[To go on, give offset 2.]"
        )
        assert (await tools.text("read_file", path="~/run.sh", offset=3)).endswith("of 4)\n4:two")
        diff = await tools.text("str_replace", path="link", old_str="one\ntwo", new_str="1\n[2]")
        assert "\n-two\n" in diff and "\n+[2]\n" in diff
        await tools.text("str_replace", path="run.sh", old_str="[2]", new_str='{"a": null}')
        assert path.read_bytes() == b'\xef\xbb\xbf1\r\n{"a": null}\r\nthree\ntwo\r\n'
        assert path.stat().st_mode & 0o777 == 0o751 and (tmp_path / "link").is_symlink()

        await tools.text(
            "str_replace",
            path="new/list",
            old_str="",
            new_str="".join(f"<{n}>\n" for n in range(20)),
        )
        edits = (
            tools.text("str_replace", path="new/list", old_str=f"<{n}>", new_str="x")
            for n in range(20)
        )
        await asyncio.gather(*edits)
        assert (tmp_path / "new/list").read_text() == "x\n" * 20
        assert "20 times" in await tools.error(
            "str_replace", path="new/list", old_str="x", new_str="y"
        )
        assert "20 occurrences" in await tools.text(
            "str_replace", path="new/list", old_str="x", new_str="y", replace_all=True
        )

        assert "is not in" in await tools.error(
            "str_replace", path="run.sh", old_str="z", new_str="y"
        )
        assert "exists" in await tools.error("str_replace", path="run.sh", old_str="", new_str="y")
        assert "smaller offset" in await tools.error("read_file", path="run.sh", offset=4)
        problems = {
            "binary": "not UTF-8",
            "huge": "over 10 MB",
            "pipe": "not a plain",
            "new": "not a plain",
            "no": "No such",
            "n" * 300: "too long",
        }
        for name, words in problems.items():
            assert words in await tools.error("read_file", path=name)
            assert words in await tools.error("str_replace", path=name, old_str="x", new_str="y")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.text("ab\n", min_size=1), st.text("ab\n", min_size=1, max_size=3), st.text("c\n", max_size=3)
)
def test_a_crlf_file_is_edited_as_its_lf_twin_is(tmp_path_factory, text, old, new):
    assume(old in text and old != new and "\n" in text)
    path = tmp_path_factory.getbasetemp() / "twin"
    for ending in ("\n", "\r\n"):
        path.write_bytes(text.replace("\n", ending).encode())
        files.edit(path, old, new, replace_all=True)
        assert path.read_bytes().decode() == text.replace(old, new).replace("\n", ending)


async def test_pictures(serve, relay, tmp_path):
    Image.new("RGB", (3000, 1500), "red").save(path := tmp_path / "wide.png")
    frames = [Image.new("RGB", (4, 4), color) for color in ("red", "blue")]
    frames[0].save(tmp_path / "moving.gif", save_all=True, append_images=frames[1:])
    (tmp_path / "cut.png").write_bytes(path.read_bytes()[:200])
    ada = person()
    attached = await transfers.upload(await relay.http_client(ada), path)

    async def host(request):
        return web.Response(
            body=path.read_bytes() if request.path == "/wide" else b"x" * 21 * 2**20
        )

    async with serve(**variables_for(ada, relay.address)) as tools, serving(host) as url:
        inline = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
        for source in ("wide.png", inline, f"{url}/wide", attached.url):
            assert (await tools.picture(source)).size == (1568, 784)
        assert (await tools.picture("wide.png", max_dim=1)).size == (64, 32)
        problems = {
            "moving.gif": "animation",
            "cut.png": "not a whole",
            "data:,": "data URL",
            f"{url}/big": "over 20 MB",
        }
        for source, words in problems.items():
            assert words in await tools.error("view_image", source=source)


async def test_the_to_do_list_and_its_hooks(serve):
    async with serve() as tools:
        assert await tools.text("_Stop") == await tools.text("_PostCompact") == ""
        await tools.text("todo", todos=[{"text": "Test"}, {"text": "Ship", "done": True}])
        assert await tools.text("todo") == "[ ] Test\n[x] Ship"
        assert "[ ] Test" in await tools.text("_Stop")
        assert "gone from the list: Test" in await tools.text(
            "todo", todos=[{"text": "Ship", "done": True}]
        )
        assert await tools.text("_Stop") == "" and "[x] Ship" in await tools.text("_PostCompact")
        for items in (["a", "a"], ["x" * 201], [" "], [str(n) for n in range(51)]):
            await tools.error("todo", todos=[{"text": text} for text in items])
        assert await tools.text("todo") == "[x] Ship"
