"""Cells that the Excel library would give as empty: errors such as #DIV/0!, and formulas with no saved value.

Marked as text, they reach the user.
"""

import io
import re
import zlib
from collections.abc import Iterator
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from .streams import BLOCK_BYTES

# A cell's type, then perhaps its formula, then its value. #N/A is Excel's own word for a gap, and stays one.
_ERROR_TYPE = re.compile(rb' t="e"(?=[^<>]*>\s*(?:<f[^<>]*>(?:[^<]*</f>)?\s*)?<v>(?!#N/A<))')


# Programs other than Excel write formulas without calculating them. One that gives empty text has the type "str".
_UNCALCULATED = re.compile(rb'(<c r="\w+")(?: s="\d+")?(?: t="n")?><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_UNCALCULATED_TEXT = rb'\1 t="str"><v>#NOT CALCULATED</v></c>'


def _as_text(rows: bytes) -> bytes:
    rows = _ERROR_TYPE.sub(b' t="str"', rows)
    return _UNCALCULATED.sub(_UNCALCULATED_TEXT, rows) if b"><f" in rows else rows


def errors_as_text(workbook: bytes) -> bytes:
    """An .xlsx file in which each error cell is the text that it shows. Other content is returned as it is."""
    try:
        with ZipFile(io.BytesIO(workbook)) as source:
            names = dict.fromkeys(source.namelist())
            sheets = {name for name in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)}
            if not any(_as_text(rows) != rows for name in sheets for rows in _whole_rows(source, name)):
                return workbook
            copy = io.BytesIO()
            with ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as target:
                for name in names:
                    with target.open(name, "w") as member:
                        for rows in _whole_rows(source, name):
                            member.write(_as_text(rows) if name in sheets else rows)
            return copy.getvalue()
    except (BadZipFile, zlib.error, EOFError, RuntimeError):
        return workbook  # An older format, or a damaged file, which the library names.


def _whole_rows(archive: ZipFile, name: str) -> Iterator[bytes]:
    rest = b""
    with archive.open(name) as member:
        while block := member.read(BLOCK_BYTES):
            rows, end, after = block.rpartition(b"</row>")
            yield rest + rows + end
            rest = after
    yield rest
