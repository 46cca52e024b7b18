"""Delimited text, cut into chunks of whole records, and the shape of each record.

Text is examined as one bit per byte, 64 bytes to a word, so that checking every row costs little beside parsing it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..model import DataError
from .streams import LONGEST_ROW_BYTES

Bits = NDArray[np.uint64]
Offsets = NDArray[np.int64]

_LF, _CR = b"\n\r"
_STRIP_BYTES = 2**19


@dataclass(frozen=True)
class Chunk:
    """Whole records in strict form: each ends with LF, and quotes only enclose fields or are doubled inside them."""

    data: bytes
    quoted: Bits | None
    """Which bytes are inside quotes, if any are."""
    first_line: int
    progress: float
    """1 for the last chunk."""
    followed: bool = True
    """Whether a later chunk has a row that is not blank."""

    def holding(self, data: bytes) -> "Chunk":
        return replace(self, data=data, quoted=_quoted(data))


@dataclass(frozen=True)
class Shape:
    """An entry for each record of a chunk."""

    starts: Offsets
    ends: Offsets
    """Where its LF is."""
    lines: range | Offsets
    fields: Offsets
    blank: NDArray[np.bool_]
    one_line_each: bool


def cut_records(blocks: Iterable[tuple[bytes, float]], delimiter: str, name: str, line: int) -> Iterator[Chunk]:
    """Chunks from blocks of whole lines, of which the first is line number `line`."""
    carry = b""
    for block, progress in blocks:
        data = carry + block
        if data and data[-1] not in (_LF, _CR):
            data += b"\n"
        quoted = _quoted(data)
        if quoted is not None and not _is_strict(data, quoted, delimiter):
            data = _requote(data, delimiter, name, line)
            quoted = _quoted(data)
        if b"\r" in data:
            data = _unify_line_ends(data, quoted)
            quoted = _quoted(data)
        carry = b""
        if quoted is not None and _test(quoted, np.array([len(data) - 1]))[0]:
            ends = _find(data, _LF)
            end = int(ends[~_test(quoted, ends)].max(initial=-1)) + 1
            data, carry = data[:end], data[end:]
            quoted = _quoted(data)
        yield Chunk(data, quoted, line, progress)
        line += int(np.bitwise_count(_bits(data, "\n")).sum())
        if carry and (progress == 1 or len(carry) > LONGEST_ROW_BYTES):
            raise unclosed_quote(name, line)


def marking_the_end(chunks: Iterable[Chunk], delimiter: str, exact: bool) -> Iterator[Chunk]:
    """Each chunk waits for the next that has a value, which tells whether it ends the table.

    Unless `exact`, only one that ends with a blank row waits, which spares a look at the first rows a second read.
    """
    value = re.compile(b'[^%b \t\n"]' % re.escape(delimiter.encode()))
    waiting: list[Chunk] = []
    try:
        for chunk in chunks:
            if value.search(chunk.data):
                yield from waiting
                waiting = []
            if exact or not value.search(chunk.data, chunk.data.rfind(b"\n", 0, -1) + 1):
                waiting.append(chunk)
            else:
                yield chunk
    except DataError:
        yield from waiting  # They may hold an earlier fault.
        raise
    yield from (replace(chunk, followed=False) for chunk in waiting)


def measure(chunk: Chunk, delimiter: str) -> Shape:
    data, quoted = chunk.data, chunk.quoted
    ends, separators = _find(data, _LF), _bits(data, delimiter)
    lines: range | Offsets = range(chunk.first_line, chunk.first_line + len(ends))
    if quoted is not None:
        separators &= ~quoted
        if (inside := _test(quoted, ends)).any():
            kept = np.flatnonzero(~inside)
            ends, lines = ends[kept], chunk.first_line + np.r_[0, kept[:-1] + 1]
    starts = np.r_[0, ends + 1][:-1]
    blank = np.isin(_array(data)[starts], list(f'{delimiter} \t\n"'.encode()))
    if blank.any():
        filler = separators | _bits(data, ' \t\n"')
        blank = _count(~filler, ends) == 0
    return Shape(starts, ends, lines, _count(separators, ends) + 1, blank, isinstance(lines, range))


def _quoted(data: bytes) -> Bits | None:
    """Set from an opening quote up to its closing one: the running parity of the quotes."""
    if b'"' not in data:
        return None
    bits = _bits(data, '"')
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << shift
    odd_before = np.bitwise_xor.accumulate(bits[:-1] >> 63)
    bits[1:] ^= -odd_before
    return bits


def _is_strict(data: bytes, quoted: Bits, delimiter: str) -> bool:
    """Whether each quote opens or closes at the edge of a field, or beside another quote."""
    quotes = _bits(data, '"')
    edges = quotes | _bits(data, delimiter + "\n\r")
    after_edge = edges << 1 | np.insert(edges[:-1] >> 63, 0, 1)
    before_edge = edges >> 1 | np.append(edges[1:] << 63, np.uint64(0))
    return not (quotes & (quoted & ~after_edge | ~quoted & ~before_edge)).any()


def _requote(data: bytes, delimiter: str, name: str, line: int) -> bytes:
    """Strict form for fields such as `5" disk`, `"Big" Joe` and ` "a, b" `, with the same values."""
    edge = re.escape(delimiter) + r"\r\n"
    spaces = "" if delimiter == " " else "[ ]*+"
    field = rf"""(?<![^{edge}])(?:
        {spaces}(?P<quoted>"(?:[^"]++|"")*+(?:"(?={spaces}[{edge}])|\Z)){spaces}
        | (?P<unclosed>[ ]*+"[^"\r\n]*+(?=[\r\n]))
        | [^"{edge}]*+"[^{edge}]*+
    )"""

    def strict(match: re.Match[bytes]) -> bytes:
        if match["unclosed"]:
            raise unclosed_quote(name, line + len(data[: match.start() + 1].splitlines()) - 1)
        return match["quoted"] or quote(match[0])

    return re.sub(field.encode(), strict, data, flags=re.VERBOSE)


def split_fields(record: bytes, delimiter: bytes) -> list[bytes]:
    """The fields of a record in strict form, with their quotes."""
    edge = re.escape(delimiter)
    return re.findall(b'((?:"[^"]*+")++|[^%b]*+)%b' % (edge, edge), record + delimiter)


def quote(text: bytes) -> bytes:
    return b'"' + text.replace(b'"', b'""') + b'"'


def unclosed_quote(name: str, line: int) -> DataError:
    return DataError(f"{name}, line {line}: a quote opens and is never closed. Close it, or check for a cut-off file")


def _unify_line_ends(data: bytes, quoted: Bits | None) -> bytes:
    """CRLF and CR become LF, but not inside quotes, where they are part of a value."""
    returns = _find(data, _CR)
    if quoted is not None:
        returns = returns[~_test(quoted, returns)]
    text = _array(data)
    paired = text[np.minimum(returns + 1, len(text) - 1)] == _LF
    if paired.all() and len(returns) == np.count_nonzero(text == _CR):
        return data.replace(b"\r", b"")
    text = text.copy()
    text[returns] = _LF
    return np.delete(text, returns[paired]).tobytes()


def _array(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def _find(data: bytes, byte: int) -> Offsets:
    eights = _bits(data, chr(byte)).view(np.uint8)
    hit = np.flatnonzero(eights != 0)
    places = np.flatnonzero(np.unpackbits(eights[hit], bitorder="little").view(np.bool_))
    return hit[places >> 3] * 8 + (places & 7)


def _bits(data: bytes, characters: str) -> Bits:
    """Which bytes are one of `characters`. Strips of the text keep the comparisons in the cache."""
    packed, text = np.zeros((len(data) // 64 + 1) * 8, np.uint8), _array(data)
    for byte in characters.encode():
        for start in range(0, len(data) if byte in data else 0, _STRIP_BYTES):
            found = np.packbits(text[start : start + _STRIP_BYTES] == byte, bitorder="little")
            packed[start // 8 : start // 8 + len(found)] |= found
    return packed.view("<u8")


def _test(bits: Bits, positions: Offsets) -> NDArray[np.bool_]:
    return (bits[positions >> 6] >> (positions & 63).astype(np.uint64)) & 1 == 1


def _count(bits: Bits, ends: Offsets) -> Offsets:
    """How many bits are set in each of the consecutive spans that stop just before `ends`."""
    words = ends >> 6
    through_word = np.cumsum(np.bitwise_count(bits), dtype=np.int64)[words]
    return np.diff(through_word - np.bitwise_count(bits[words] >> (ends & 63).astype(np.uint64)), prepend=0)
