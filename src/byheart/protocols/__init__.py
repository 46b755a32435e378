"""Wire formats, to and from byheart's own types. Nothing here knows of HTTP servers."""
