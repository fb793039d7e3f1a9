import pytest
from msgspec.structs import replace

from buzz_core.client.api import transfers
from buzz_core.errors import Refused
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.media import File
from relay.folder import DataFolder
from tests.support.relay import person


@pytest.fixture
async def sent(relay, tmp_path):
    (tmp_path / "data.bin").write_bytes(bytes(range(256)) * 4096)
    http, steps = await relay.http_client(person()), []
    file = await transfers.upload(http, tmp_path / "data.bin", steps.append)
    assert steps == [0.25, 0.5, 0.75, 1]
    return http, file


async def test_a_file_comes_from_our_relay_whatever_host_its_link_names(sent, tmp_path):
    http, file = sent
    elsewhere, steps = replace(file, url=f"http://elsewhere.invalid{file.path}"), []
    path = await transfers.save(http, elsewhere, tmp_path / "saved", steps.append)
    assert path.read_bytes() == (tmp_path / "data.bin").read_bytes() and steps[-1] == 1


async def test_a_file_that_is_not_what_was_promised_leaves_nothing(sent, tmp_path):
    http, file = sent
    with pytest.raises(Refused, match="larger than was stated"):
        await transfers.save(http, replace(file, size=10), tmp_path / "saved", lambda _: None)
    DataFolder(tmp_path / "relay").blob_store.path(file.sha256).write_bytes(b"swapped")
    with pytest.raises(Refused, match=r"is not data\.bin"):
        await transfers.save(http, file, tmp_path / "saved", lambda _: None)
    assert list((tmp_path / "saved").iterdir()) == []


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("../../.ssh/authorized_keys", "_.._.ssh_authorized_keys"),
        (".bashrc", "bashrc"),
        ("-rf", "rf"),
        ("..", "file"),
        ("a\nb\x00", "a b\ufffd"),
        ("界" * 300 + ".md", "界" * 65 + ".md"),
    ],
)
def test_a_name_cannot_leave_its_folder(given, name):
    tag = ("imeta", f"url /media/{'a' * 64}.bin", "size 1", f"filename {given}")
    event = person().sign(messages.post("c", "x").with_tags(tag, ("imeta", "url nonsense")))
    assert [file.name for file in File.all_of(event)] == [name]
