"""An error's status, and its body in OpenAI's shape. Other protocols make theirs from that."""

from byheart.errors import ByheartError, EngineError, RequestError, shortage_behind
from byheart.protocols.body import Json

_STATUS_BY_CODE: dict[str | None, int] = {
    "batch_not_found": 404,
    "batch_not_cancellable": 409,
    "conflict": 409,
    "file_not_found": 404,
    "job_not_found": 404,
    "job_not_cancellable": 409,
    "model_not_found": 404,
    "not_implemented": 501,
    "record_unreadable": 409,
    "row_not_found": 404,
    "session_not_found": 404,
    "session_exists": 409,
    "session_unreadable": 409,
    "table_not_found": 404,
    "task_not_found": 404,
}


class TooLargeError(ByheartError):
    def __init__(self, what: str, most_megabytes: int) -> None:
        super().__init__(f"the {what} is larger than the limit of {most_megabytes} MiB")


def describe_error(error: Exception) -> tuple[int, Json]:
    param = code = None
    match error:
        case RequestError():
            message, param, code = str(error), error.param, error.code
            status = _STATUS_BY_CODE.get(code, 400)
        case TooLargeError():
            status, message = 413, str(error)
        case EngineError():
            status, message = 503, str(error)
        case ByheartError():
            status, message = 500, str(error)
        case _:
            status, message = 500, "internal error: see the server's log"
    if shortage := shortage_behind(error):  # whatever was made of it on the way, the request is not to blame
        message = message if isinstance(error, ByheartError) else f"the server lacks a resource: {shortage}"
        status, param, code = max(status, 500), None, "out_of_resources"
    return status, error_body(status, message, param, code)


def error_body(status: int, message: str, param: str | None = None, code: str | None = None) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
