"""The forms in which terminals send a line break, typed or pasted."""

import re
import sys

_XTERM_KEY = re.compile(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_CSI_U_KEY = re.compile(r"\x1b\[(\d{1,7})[:\d]{0,16}(?:;(\d{0,3})(?::[12])?(?:;[:\d]{0,16})?)?u")
_PASTED_BREAK = re.compile("\x1b?(?:\r\n|[\r\n])|[\v\f\x85\u2028\u2029]")
_MODIFIERS = {"alt": 2, "ctrl": 4, "meta": 32, "shift": 1, "super": 8}
_KEYPAD_ENTER = 57414
_NEW_LINE = "shift+enter"
_KEYS = {
    "\x1b\r": "alt+enter",
    "\x1bOM": _NEW_LINE,  # Konsole's.
    **dict.fromkeys(("\r\n", "\x85", "\u2028", "\u2029"), _NEW_LINE),
}


def as_csi_u(text: str) -> str:
    """Rewrite xterm's form of a key with modifiers in the form that Textual knows."""
    return _XTERM_KEY.sub("\x1b[\\2;\\1u", text)


def key_of(sequence: str) -> str | None:
    """Name the key, if this is enter or a line break in a form other than a lone CR or LF."""
    if not (match := _CSI_U_KEY.fullmatch(sequence)):
        return _KEYS.get(sequence)
    if int(match[1]) in (ord("\r"), _KEYPAD_ENTER):
        held = _held(match)
        return "+".join([*held, "enter"]) if held else None
    character = _character(match)
    return "ctrl+j" if character == "\n" else _NEW_LINE if character in ("\r", *_KEYS) else None


def as_text(pasted: str) -> str:
    """Make each line break LF. With extended keys, tmux writes pasted controls as key presses."""
    return _PASTED_BREAK.sub("\n", _CSI_U_KEY.sub(_character, as_csi_u(pasted)))


def _held(key: re.Match[str]) -> list[str]:
    bits = max(int(key[2] or 1) - 1, 0)
    return [name for name, bit in _MODIFIERS.items() if bits & bit]


def _character(key: re.Match[str]) -> str:
    code = int(key[1])
    if code == _KEYPAD_ENTER or (code == ord("\r") and _held(key)):
        return "\n"
    if "ctrl" in _held(key) and ord("@") <= code <= ord("z"):
        return chr(code & 0x1F)
    return chr(code) if code <= sys.maxunicode else "\ufffd"
