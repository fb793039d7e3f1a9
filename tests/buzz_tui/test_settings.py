import pytest

from buzz_core.errors import BuzzError
from buzz_tui import actions, commands
from buzz_tui.commands.message import MessageActions
from buzz_tui.settings import Settings, SettingsFile


def read(folder, text):
    (folder / "settings.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return SettingsFile(folder).values


def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path):
    written = '\ufeff\r\nTheme = " Light "\r\n\r\n[Keys]\r\nJump = "Ctrl-B"\r\nreact = "R"\r\n'
    assert read(tmp_path, written) == Settings("light", keys={"jump": "ctrl+b", "react": "R"})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("theme = light", "is not TOML"),
        ('them = "light"', "Did you mean theme?"),
        ('theme = "solar"', "Use one of: dark, light, terminal"),
        ("alerts = false", "Put its value in quotes"),
        ('keys = "vim"', "keys is a table"),
        ('[keys]\njump = "k"', "cannot be the key of jump"),
        ('[keys]\njump = "ctrl+m"', "cannot be the key of jump"),
        ('[keys]\nreact = "j"', "one character, other than"),
        ('[keys]\njump = "f9"\nsearch = "F9"', "both jump and search"),
        ("format = 2\nnew = 1", "newer buzz-tui"),
        ('theme = "dark"\nTHEME = "light"', "appears twice"),
        ('theme = "dark"'.encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 5000, "is not TOML"),
        ("#" * 70_000, "larger than 64 KiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_names_the_cause(tmp_path, text, complaint):
    with pytest.raises(BuzzError, match=r"settings\.toml") as failure:
        read(tmp_path, text)
    assert complaint in str(failure.value)


def test_a_change_keeps_comments_hand_edits_and_a_link(tmp_path):
    (tmp_path / "dotfile").write_text("")
    (tmp_path / "settings.toml").symlink_to(tmp_path / "dotfile")
    file = SettingsFile(tmp_path)
    (tmp_path / "dotfile").write_text('# mine\nTheme = "light"\n[KEYS]\nsearch = "f10"\n')
    file.change("theme", "terminal")
    file.change("alerts", "off")
    file.change("jump", "ctrl+f", "keys")
    keys = {"search": "f10", "jump": "ctrl+f"}
    assert SettingsFile(tmp_path).values == Settings("terminal", "off", keys=keys)
    assert (tmp_path / "dotfile").read_text().startswith('# mine\nTheme = "terminal"')


def test_a_key_in_the_file_wins_over_a_default(tmp_path):
    (tmp_path / "settings.toml").write_text('[keys]\nsearch = "f3"')
    values = SettingsFile(tmp_path).values
    assert (values.key_of("search"), values.key_of("studio")) == ("f3", "")


def test_every_action_has_its_function():
    assert all(commands.function_for(name).__name__ == name for name in actions.BY_NAME)
    assert all(callable(getattr(MessageActions, action.name)) for action in actions.ON_MESSAGE)


async def test_the_screen_changes_the_theme_and_a_key_for_good(in_general):
    async with in_general() as ada:
        await ada.say("/settings")
        await ada.pick("dark      light text")
        await ada.sees("light     dark text")
        await ada.press(*"jjjjj", "enter")
        await ada.sees("Press the key")
        await ada.press("ctrl+f")
        await ada.sees("both jump and search")
        await ada.pick("jump       ctrl+k")
        await ada.sees("Press the key")
        await ada.press("f10")
        await ada.sees("jump       f10")
        await ada.press("escape")
        await ada.sees("f10 jump")
    async with in_general() as ada:
        assert not ada.app.current_theme.dark
        await ada.press("ctrl+k", "f10")
        await ada.sees("Jump to a channel")
        await ada.press("escape")
        await ada.stops_seeing("Jump to a channel")


async def test_keys_can_be_swapped_added_and_taken_away(in_general, home):
    home.mkdir(mode=0o700)
    keys = (
        "jump='^f'\nsearch='^k'\nmembers='f5'\ncanvas='none'\nnewline='^b'\nquit='f10'\nreply='r'"
    )
    (home / "settings.toml").write_text(f"[keys]\n{keys}")
    async with in_general() as ada:
        for key, shown in (("ctrl+f", "Jump to"), ("ctrl+k", "Search mes"), ("f5", "1 member of")):
            await ada.press(key)
            await ada.sees(shown)
            await ada.press("escape")
        await ada.press("ctrl+o", "ctrl+q", "a", "ctrl+b", "b")
        assert ada.panes.channel.composer.text == "a\nb" and ada.app.return_code is None


def test_a_letter_has_one_meaning_on_a_message_and_one_in_a_task(tmp_path):
    values = read(tmp_path, '[keys]\nreact = "x"\nshell = "u"')
    keys = [values.key_of(name) for name in ("react", "discard", "shell", "upvote", "undo")]
    assert keys == ["x", "x", "u", "u", ""]
    with pytest.raises(BuzzError, match="key of diff is one character"):
        read(tmp_path, '[keys]\ndiff = "enter"')
