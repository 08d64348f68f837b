"""Writes a table of integers as lines of CSV or JSON. Compiled, since there can be millions a second."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.compiled.jit import Entry, kernel, rare_kernel
from feature_extractor.compiled.layout import Bytes, Int32, Int64, allocate
from feature_extractor.compiled.octets import copy_bytes, signed, unsigned
from feature_extractor.decode.packet import IPV4_PREFIX
from feature_extractor.records import cells

# A column's notation says what its values stand for. Any other than these is a number of decimals.
WORD, ADDRESS = -1, -2
MOST_ROWS, MOST_WORDS = 8192, 1 << 18
_MOST_COLUMNS, _LONGEST_LINE = 50, 2048
_LONGEST_WORD = 512  # a name of 64 bytes, each of them escaped
_ZERO, _POINT, _COLON, _LETTER_A = b"0.:a"


class _Column:
    notation: Int64
    before: Int64  # the word that comes before each value


class _Sheet:
    column_count: Int64
    line_end: Int64
    columns: Annotated[list[_Column], _MOST_COLUMNS]
    values: Annotated[list[Int64], MOST_ROWS * _MOST_COLUMNS]  # row after row; an address takes two
    word_starts: Annotated[list[Int32], MOST_WORDS + 1]
    letters: Annotated[Bytes, MOST_WORDS * _LONGEST_WORD]
    text: Annotated[Bytes, MOST_ROWS * _LONGEST_LINE]


@kernel
def _tenth(value: int) -> int:
    return signed(unsigned(value) // unsigned(10))


@kernel
def _last_digit(value: int) -> int:
    return _ZERO + value - 10 * _tenth(value)


@kernel
def _put_number(text: Bytes, at: int, value: int, decimals: int) -> int:
    if decimals == 0 and 0 <= value < 10:
        text[at] = _ZERO + value
        return at + 1
    if decimals == 2 and value < 1000:
        text[at], text[at + 1] = _ZERO + _tenth(_tenth(value)), _POINT
        text[at + 2], text[at + 3] = _last_digit(_tenth(value)), _last_digit(value)
        return at + 4
    if value < 0:
        text[at] = ord("-")
        at, value = at + 1, -value
    digits, rest = 1, _tenth(value)
    while rest > 0 or digits <= decimals:
        digits, rest = digits + 1, _tenth(rest)
    end = place = at + digits + (decimals > 0)
    for digit in range(digits):
        if decimals and digit == decimals:
            place -= 1
            text[place] = _POINT
        place -= 1
        text[place], value = _last_digit(value), _tenth(value)
    return end


@kernel
def _put_ipv4(text: Bytes, at: int, address: int) -> int:
    for shift in (24, 16, 8, 0):
        at = _put_number(text, at, address >> shift & 0xFF, 0) + 1
        text[at - 1] = _POINT
    return at - 1


@kernel
def _group(high: int, low: int, number: int) -> int:
    return (high if number < 4 else low) >> 48 - 16 * (number & 3) & 0xFFFF


@kernel
def _put_hexadecimal(text: Bytes, at: int, group: int) -> int:
    for shift in (12, 8, 4, 0):
        if group >> shift or shift == 0:
            digit = group >> shift & 0xF
            text[at] = _ZERO + digit if digit < 10 else _LETTER_A + digit - 10
            at += 1
    return at


@rare_kernel
def _put_ipv6(text: Bytes, at: int, high: int, low: int) -> int:
    """As `inet_ntop` does: the first longest run of two or more zero groups is left out."""
    gap_start, gap_size, zeros = 8, 1, 0
    for number in range(8):
        zeros = 0 if _group(high, low, number) else zeros + 1
        if zeros > gap_size:
            gap_start, gap_size = number + 1 - zeros, zeros
    gap_end = gap_start + gap_size
    for number in range(8):
        if number == gap_start:
            text[at] = text[at + 1] = _COLON
            at += 2
            if gap_start == 0 and gap_size == 6:
                return _put_ipv4(text, at, low)
        elif not gap_start < number < gap_end:
            if number not in (0, gap_end):
                text[at] = _COLON
                at += 1
            at = _put_hexadecimal(text, at, _group(high, low, number))
    return at


@kernel
def _put_word(sheet: _Sheet, at: int, number: int) -> int:
    start, end = sheet.word_starts[number], sheet.word_starts[number + 1]
    if end - start == 1:
        sheet.text[at] = sheet.letters[start]
        return at + 1
    return at + copy_bytes(sheet.text, at, sheet.letters[start:end])


@Entry
def write_sheet(sheet: _Sheet, rows: int) -> int:
    """Returns the length of the text."""
    at = place = 0
    for _ in range(rows):
        for number in range(sheet.column_count):
            column, value = sheet.columns[number], sheet.values[place]
            at, place = _put_word(sheet, at, column.before), place + 1
            if column.notation >= 0:
                at = _put_number(sheet.text, at, value, column.notation)
            elif column.notation == WORD:
                at = _put_word(sheet, at, value)
            else:
                low, place = sheet.values[place], place + 1
                if value == 0 and low >> 32 == IPV4_PREFIX >> 32:
                    at = _put_ipv4(sheet.text, at, low)
                else:
                    at = _put_ipv6(sheet.text, at, value, low)
        at = _put_word(sheet, at, sheet.line_end)
    return at


class Sheet:
    """`put` each column's values, and then take the `text`."""

    def __init__(self, notations: Mapping[str, int], style: cells.TableFormat) -> None:
        memory, names = allocate(_Sheet), list(notations)
        self._sheet, self._write, self._style = memory[0], write_sheet.bind(memory), style
        self.word_count = 0  # lower it to forget the latest words
        self._places, width, closing_quote = {}, 0, ""
        for column, (name, notation) in zip(self._sheet["columns"], notations.items(), strict=False):
            quote = '"' if style == "jsonl" and notation == ADDRESS else ""
            before = closing_quote + cells.lead_in(names, name, style) + quote
            column["notation"], column["before"], closing_quote = notation, self._add([before]), quote
            self._places[name], width = width, width + (2 if notation == ADDRESS else 1)
        self._sheet["line_end"] = self._add([closing_quote + cells.line_end(style)])
        self._sheet["column_count"] = len(names)
        self._values = self._sheet["values"][: MOST_ROWS * width].reshape(MOST_ROWS, width)

    def add_words(self, texts: Sequence[str]) -> int:
        """The number of the first. They are quoted and escaped as the format needs."""
        return self._add([cells.cell(text, self._style) for text in texts])

    def _add(self, texts: Sequence[str]) -> int:
        words = [text.encode() for text in texts]
        first, self.word_count = self.word_count, self.word_count + len(words)
        starts = self._sheet["word_starts"][first : self.word_count + 1]
        starts[1:] = starts[0] + np.cumsum([len(word) for word in words])
        self._sheet["letters"][starts[0] : starts[-1]] = np.frombuffer(b"".join(words), np.uint8)
        return first

    def put(self, name: str, values: NDArray[Any]) -> None:
        """Integers or addresses. A matrix fills the columns after `name` too."""
        rows = self._values[: len(values), self._places[name] :]
        if values.dtype.names:
            rows[:, 0], rows[:, 1] = values["high"], values["low"]
        elif values.ndim == 2:
            rows[:, : values.shape[1]] = values
        else:
            rows[:, 0] = values

    def text(self, rows: int) -> memoryview:
        """Valid until the next call."""
        return self._sheet["text"][: self._write(rows)].data
