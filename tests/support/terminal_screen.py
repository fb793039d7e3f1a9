"""The lines that a terminal would show, for programs that send only the cells that change."""

import re

from rich.cells import cell_len

_PIECE = re.compile(
    rb"([^\x1b]*)\x1b(?:\[([0-9;?<>=]*)[ -/]*([@-~])|(M)|[\]_P].*?(?:\x07|\x1b\\))", re.DOTALL
)


class Screen:
    def __init__(self, size):
        self._width, self._height = size
        self._rows = [self._blank() for _ in range(self._height)]
        self._x = self._y = self._read_to = 0
        self._top, self._bottom = 0, self._height - 1
        self._written = {}
        self._versions = []

    @property
    def lines(self):
        return ["".join(row) for row in self._rows]

    def has_drawn(self, text, since):
        """Whether a line that was written to after that byte held this text."""
        for at, line in reversed(self._versions):
            if at < since:
                break
            if text in line:
                return True
        return False

    def catch_up(self, output):
        """Read on to the last whole sequence, with which every frame ends."""
        start, unread = self._read_to, bytes(output[self._read_to :])
        for piece in _PIECE.finditer(unread):
            at, self._read_to = start + piece.end(1), start + piece.end()
            for character in piece[1].decode(errors="replace"):
                self._write(character, at)
            if piece[4]:
                self._step(-1)
            elif piece[3]:
                self._obey(piece[3].decode(), piece[2].decode(), at)
            if piece[3] == b"m" and piece[2] == b"0":
                self._keep_versions()
        self._keep_versions()

    def _keep_versions(self):
        written, self._written = self._written, {}
        self._versions += sorted((at, "".join(self._rows[y])) for y, at in written.items())

    def _blank(self):
        return [" "] * self._width

    def _write(self, character, at):
        row, width = self._rows[self._y], 1 if " " <= character <= "~" else cell_len(character)
        if character == "\n":
            self._step(1)
        elif character == "\r":
            self._x = 0
        elif width and self._x + width <= self._width:
            row[self._x : self._x + width] = [character, ""][:width]
            self._x += width
            self._written[self._y] = at - 1

    def _step(self, down):
        leaving, entering = (self._top, self._bottom)[::down]
        if self._y == entering:
            self._keep_versions()
            del self._rows[leaving]
            self._rows.insert(entering, self._blank())
        else:
            self._y = min(max(self._y + down, 0), self._height - 1)

    def _obey(self, command, parameters, at):
        numbers = [int(each) for each in re.findall(r"\d+", parameters)]
        if command == "H":
            y, x = [*numbers, 1, 1][:2]
            self._y, self._x = min(y, self._height) - 1, x - 1
        elif command == "r":
            self._top, self._bottom = (min(n, self._height) - 1 for n in numbers or (1, 9999))
        elif command == "C":
            self._x += numbers[0] if numbers else 1
        elif command in "XK":
            erased = slice(self._x, self._x + numbers[0] if command == "X" and numbers else None)
            self._rows[self._y][erased] = self._blank()[erased]
            self._written[self._y] = at
        elif parameters == "?1049":
            self._keep_versions()
            self._rows = [self._blank() for _ in range(self._height)]
