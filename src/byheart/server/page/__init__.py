"""The page at `/`: the static files beside this one. It holds no data, and asks the API for all it shows."""

from pathlib import Path, PurePath

from fastapi import APIRouter, HTTPException, Response

router = APIRouter()

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parent
_FILES = {
    file.relative_to(_FOLDER).as_posix(): file.read_bytes()
    for file in _FOLDER.rglob("*")
    if file.suffix in _MEDIA_TYPES
}
_HEADERS = {
    # The last rule makes the browser refuse `innerHTML` and its kin, so text cannot become markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade would mix old scripts with new
}


@router.api_route("/", methods=["GET", "HEAD"])
async def page() -> Response:
    return await page_file("index.html")


@router.get("/page/{name:path}")
async def page_file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_FILES[name], media_type=_MEDIA_TYPES[PurePath(name).suffix], headers=_HEADERS)
