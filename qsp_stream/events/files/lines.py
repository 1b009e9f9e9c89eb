"""A file or a pipe as blocks of lines, in flat memory."""

import gzip
import io
import select
import time
import zlib
from collections.abc import Iterator
from itertools import filterfalse

from qsp_stream.errors import InputError

BLOCK_BYTES = 1 << 20
_LONGEST_LINE = 16 << 20  # far past the limit on a record; the rest of such a line is not kept
_LONGEST_WAIT = 0.05


def read_chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    """The bytes, unzipped if need be. A pipe gives what has arrived, so that its alerts are prompt."""
    if stream.peek(2).startswith(b"\x1f\x8b"):
        try:
            with gzip.GzipFile(fileobj=stream) as unzipped:
                yield from iter(lambda: unzipped.read(BLOCK_BYTES), b"")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the gzip data is damaged or cut short: {error}") from None
    elif stream.seekable():
        yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
    else:
        while chunk := bytearray(stream.read1(BLOCK_BYTES)):
            deadline = time.monotonic() + _LONGEST_WAIT
            while len(chunk) < BLOCK_BYTES and (wait := deadline - time.monotonic()) > 0:
                if not select.select([stream], [], [], wait)[0] or not (more := stream.read1(BLOCK_BYTES)):
                    break
                chunk += more
            yield bytes(chunk)


def split_lines(chunks: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Lines that each end in one newline, without the blank ones or a byte order mark."""
    rest, first = b"", True
    for chunk in chunks:
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = io.BytesIO(chunk).readlines()
        lines[0] = rest + lines[0]
        rest = b"" if lines[-1].endswith(b"\n") else lines.pop()[:_LONGEST_LINE]
        if first and lines:
            lines[0], first = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        if lines := list(filterfalse(bytes.isspace, lines)):
            yield lines
    if rest := rest.removeprefix(b"\xef\xbb\xbf").strip(b"\x1a").lstrip(b" "):
        yield [rest + b"\n"]
