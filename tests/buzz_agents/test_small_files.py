import pytest

from buzz_agents.small_files import text_of
from buzz_core.errors import InvalidInput


def test_a_file_from_windows_reads_as_any_other(tmp_path):
    (path := tmp_path / "prompt").write_bytes("é\r\nb".encode("utf-8-sig"))
    assert text_of(path, "it") == "é\nb"


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "Check the path"), (b"\xe9", "not UTF-8"), ("é".encode() * 600_000, "over 1 MiB")],
    ids=["absent", "latin-1", "large"],
)
def test_an_error_has_the_cause_and_not_the_path(tmp_path, data, cause):
    if data:
        (tmp_path / "secret").write_bytes(data)
    with pytest.raises(InvalidInput, match=f"Cannot read the key: .*{cause}") as raised:
        text_of(tmp_path / "secret", "the key")
    assert "secret" not in str(raised.value)
