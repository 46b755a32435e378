"""Responses that carry users' own rows and files."""

import os
from typing import BinaryIO
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from byheart.protocols.body import Json
from byheart.tables.write import json_line


def rows_response(reply: Json) -> Response:
    """Cells are spelt as in JSON Lines, whatever types their file gave them."""
    return Response(json_line(reply), media_type="application/json")


def attachment(file: BinaryIO, name: str) -> Response:
    """Never a page, whatever it holds."""
    spelt = quote(name, safe="", errors="replace")
    naming = f'filename="{name}"' if spelt == name else f"filename*=UTF-8''{spelt}"
    headers = {
        "Content-Length": str(os.fstat(file.fileno()).st_size),
        "Content-Disposition": f"attachment; {naming}",
        "X-Content-Type-Options": "nosniff",
    }
    blocks = iter(lambda: file.read(1 << 18), b"")
    return StreamingResponse(blocks, headers=headers, media_type="application/octet-stream")
