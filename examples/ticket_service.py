"""A service that sends support tickets to teams, and learns from each correction.

python examples/ticket_service.py
curl localhost:8000/route --json '{"text": "The courier charged me a fee at the door."}'
curl localhost:8000/correct --json '{"text": "The courier charged me a fee at the door.", "team": "billing"}'
"""

import argparse

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import byheart

TASK = "example-tickets"
TEAMS = {
    "billing": "charges, invoices and refunds",
    "shipping": "parcels and deliveries",
    "account": "logging in, passwords and personal details",
}


class Ticket(BaseModel):
    text: str


class Correction(Ticket):
    team: str


def create_app(tasks: byheart.Tasks, model: str) -> FastAPI:
    # The task is stored, so what it has been taught is still there after a restart.
    tasks.save(TASK, model, "Support ticket: {text}", labels=TEAMS)
    app = FastAPI()

    @app.post("/route")
    def route(ticket: Ticket) -> dict[str, str | None]:
        (row,) = tasks.run(TASK, [ticket.model_dump()])
        if row["error"]:
            raise byheart.RequestError(row["error"])
        return {"team": row["label"], "review": row["review"], "answered_by": row["answered_by"]}

    @app.post("/correct")
    def correct(correction: Correction) -> dict[str, int]:
        task = tasks.teach(TASK, [correction.model_dump()], expect="team")
        return {"revision": task.revision, "taught": task.taught}

    @app.exception_handler(byheart.RequestError)
    def refuse(request: Request, error: byheart.RequestError) -> JSONResponse:
        return JSONResponse({"error": str(error)}, status_code=400)

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="granite-1b-moe")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    with byheart.Tasks() as tasks:
        uvicorn.run(create_app(tasks, arguments.model), host="127.0.0.1", port=arguments.port)
