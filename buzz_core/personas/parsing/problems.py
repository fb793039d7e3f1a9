"""What is wrong with a file, and where."""

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line


class InvalidValue(ValueError):
    """A value is not what its field takes. The message says what is."""


class FileProblem(InvalidInput):
    def __init__(self, file: object, reason: str, line: int | None = None, field: str = "") -> None:
        """`reason` gives the cause, and then the remedy."""
        self.file = one_line(str(file), 300)
        self.line = line
        self.field = one_line(field, 80)
        self.reason = one_line(reason, 600)
        place = f"{self.file}:{line}" if line else self.file
        super().__init__(": ".join(filter(None, (place, self.field, self.reason))))

    @classmethod
    def unreadable(cls, file: object, error: OSError) -> "FileProblem":
        return cls(file, f"It cannot be read: {error.strerror}. Check the path.")


class FileProblems(InvalidInput):
    """Several at once, so that one bad file does not hide the next."""

    def __init__(self, problems: list[FileProblem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
