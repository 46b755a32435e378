"""Copies the messages of a mailbox into one folder for each subject. The mailbox is only read.

python examples/sort_mailbox.py examples/data/inbox.mbox sorted
"""

import argparse
import mailbox
from contextlib import closing
from pathlib import Path

import byheart

FOLDERS = {
    "bills": "invoices, receipts and requests for payment",
    "deliveries": "parcels that are on their way or have arrived",
    "meetings": "invitations, appointments and agendas",
    "newsletters": "news, offers and advertising",
}


def sort_mailbox(model: byheart.Model, inbox: Path, output: Path) -> None:
    unsorted = output / "unsorted"
    output.mkdir(mode=0o700, parents=True)
    unsorted.mkdir()
    with closing(mailbox.mbox(inbox, create=False)) as messages:
        for key in messages.iterkeys():
            (unsorted / f"{key + 1:06}.eml").write_bytes(messages.get_bytes(key))

    # A folder gives a row for each message, with its headers, its body and its attachments in `text`.
    for row in model.batch(unsorted, "Email:\n{text}", labels=FOLDERS, long="passages"):
        folder = output / (row["label"] or "unsorted")
        folder.mkdir(exist_ok=True)
        (unsorted / row["file"]).rename(folder / row["file"])
        print(f"{folder.name}/{row['file']}", row["error"] or row["review"] or "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inbox", type=Path, help="an mbox file, as Thunderbird and Gmail export")
    parser.add_argument("output", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--model", default="granite-1b-moe")
    arguments = parser.parse_args()
    if not arguments.inbox.is_file():
        parser.error(f"there is no file {arguments.inbox}")
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists; name a new folder")
    with byheart.load(arguments.model) as model:
        sort_mailbox(model, arguments.inbox, arguments.output)
