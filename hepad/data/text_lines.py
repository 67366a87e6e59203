"""The lines of a text file, in any usual encoding, line ending and compression."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from charset_normalizer import from_bytes

from hepad.core.errors import InputError
from hepad.data.compressed import open_decompressed

MAX_LINE_LENGTH = 4_000_000  # characters; also the size of a block
_FIRST_BLOCK_LINES = 200  # for the header and the first events, which are read whenever a file is opened

_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) ?"([^"]|"")*$')


class TextBlock(NamedTuple):
    """Lines of a file as one string, with a newline after each, and their numbers from 1."""

    text: str
    numbers: Sequence[int]

    @classmethod
    def join_lines(cls, lines: Mapping[int, str]) -> TextBlock:
        """Return the block of `lines`, which have no newlines, by their numbers."""
        return cls("\n".join([*lines.values(), ""]), list(lines))

    def split_lines(self) -> dict[int, str]:
        """Return each line, without its newline, by its number."""
        return dict(zip(self.numbers, self.text.split("\n"), strict=False))

    def select_lines(self, start: int, stop: int) -> TextBlock:
        """Return the lines with the indices `start:stop`, which may extend past either end."""
        if start <= 0 and stop >= len(self.numbers):
            return self
        return self.join_lines(dict(islice(self.split_lines().items(), max(start, 0), stop)))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number, from 1, and the text of each line of `path`."""
    for block in read_text_blocks(path):
        yield from block.split_lines().items()


def read_text_blocks(path: Path) -> Iterator[TextBlock]:
    """Yield the decoded text of `path`. A quoted cell that spans several lines is joined into one."""
    with open_decompressed(path) as stream:
        sample = stream.read(1 << 16).rstrip(bytes(range(0x80, 0x100)))  # its last character may be cut
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16"], threshold=1).best()
    encoding = match.encoding if match else "cp1252"
    with open_decompressed(path) as stream, io.TextIOWrapper(stream, encoding, "replace") as file:
        first, text = 1, _read_first_lines(file).removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
        while text:
            if has_quotes := '"' in text:
                text += _read_to_closing_quote(file) if text.count('"') % 2 else ""
            text += "" if text.endswith("\n") else "\n"
            numbers = range(first, first + text.count("\n"))
            if len(text) - text.rfind("\n", 0, -1) > MAX_LINE_LENGTH + 1:
                cause = f"longer than the limit of {MAX_LINE_LENGTH:,} characters"
                raise InputError(f"{path}: line {numbers[-1]}: {cause}")
            block = TextBlock(text, numbers)
            yield _join_quoted_lines(path, block) if has_quotes else block
            first, text = numbers.stop, file.read(MAX_LINE_LENGTH) + file.readline(MAX_LINE_LENGTH)


def _read_first_lines(file: TextIO) -> str:
    text = ""
    for _ in range(_FIRST_BLOCK_LINES):
        text += file.readline(MAX_LINE_LENGTH) if len(text) < MAX_LINE_LENGTH else ""
    return text


def _read_to_closing_quote(file: TextIO) -> str:
    """Return the next lines of `file` up to one with an unpaired quote, within the length limit."""
    text = ""
    while line := file.readline(MAX_LINE_LENGTH):
        text += line
        if line.count('"') % 2 or len(text) >= MAX_LINE_LENGTH:
            break
    return text


def _join_quoted_lines(path: Path, block: TextBlock) -> TextBlock:
    """Return `block`, of the file `path`, with each quoted cell on one line."""
    joined, start, is_open = dict[int, str](), 0, False
    for number, line in block.split_lines().items():
        if is_open:
            joined[start] += f" {line}"
        else:
            start, joined[number] = number, line
        if line.count('"') % 2:
            is_open = not is_open and not line.startswith("#") and _OPEN_QUOTE.search(line) is not None
    if is_open:
        raise InputError(f"{path}: line {start}: a quote is never closed")
    return TextBlock.join_lines(joined)
