"""A backup of the key under a passphrase, in the window and on the command line."""

import stat
import termios

import pytest

from buzz_agents.hosting.own_relay import key_file_of, own_keys
from buzz_core.local.keyfile import read_plain_or_encrypted
from buzz_core.nostr import Keys, nip49
from tests.support.programs import program, run
from tests.support.terminal import on_terminal
from tests.support.waiting import until
from tests.support.window import window

KEYS, PASSPHRASE = Keys.generate(), " correct hörse "


@pytest.fixture
def backup(tmp_path):
    (path := tmp_path / "backup.key").write_text(nip49.encrypt(KEYS, PASSPHRASE, log_n=4))
    return path


async def test_a_backup_asks_twice_and_is_encrypted(home, backup):
    new = backup.with_name("new.key")
    async with window(home, (80, 24), name="Ada") as ada:
        await ada.sees("Message #general")
        await ada.say("/backup")
        await ada.sees("Back up your secret key", "Leave it empty for a plain file")
        await ada.fill(str(backup), "tiger lily", "tiger lilt")
        await ada.sees("The two passphrases differ")
        assert "tiger" not in ada.text
        await ada.fill("tiger lily", "tiger lily")
        await ada.sees("exists")
        await ada.say(str(new))
        await ada.sees("Your key is in")
    assert stat.S_IMODE(new.stat().st_mode) == 0o600
    assert read_plain_or_encrypted(new).decrypt("tiger lily").public == own_keys(home).public


@pytest.mark.parametrize("is_pasted", [False, True])
async def test_restoring_asks_until_the_passphrase_is_right(home, backup, is_pasted):
    async with window(home, (80, 24), name="Ada") as ada:
        await ada.sees("Message #general")
        await ada.say("/restore")
        await ada.sees("Import a secret key")
        await ada.paste(backup.read_text() if is_pasted else str(backup))
        await ada.press("enter")
        await ada.sees("That key is encrypted", "Passphrase")
        assert ("••••" in ada.text) == is_pasted
        await ada.say("wrong")
        await ada.sees("That passphrase does not open the key")
        await ada.type(PASSPHRASE)
        assert "correct" not in ada.text
        ada.hit("enter")
        await until(lambda: ada.app.return_value)
    assert own_keys(home).public == KEYS.public


async def test_importing_reads_the_passphrase_from_a_pipe(home, backup):
    for given, words in ((b"", "no passphrase came"), (b"no\n", "not open"), (b"\xff", "UTF-8")):
        assert words in (await run("buzz-tui", "--import-key", backup, stdin=given)).complaint
    assert "ncryptsec" not in (await run("buzz-tui", "--import-key", backup.read_text())).complaint
    assert not key_file_of(home).exists()
    done = await run("buzz-tui", "--import-key", backup, stdin=f"{PASSPHRASE}\r\n".encode())
    assert f"You are now {KEYS.npub}" in done.out and own_keys(home).public == KEYS.public


async def test_importing_on_a_terminal_does_not_show_the_passphrase(home, backup):
    async with on_terminal(program("buzz-tui"), "--import-key", backup) as terminal:
        await terminal.shows("Passphrase:")
        await until(lambda: not termios.tcgetattr(terminal._descriptor)[3] & termios.ECHO)
        terminal.write(f"{PASSPHRASE}\n")
        await terminal.shows(f"You are now {KEYS.npub}")
    assert b"correct" not in terminal.output
