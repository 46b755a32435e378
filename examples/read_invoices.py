"""Reads a folder of invoices into a DataFrame. They may be PDFs, Word files, emails or texts.

pip install pandas email-validator
python examples/read_invoices.py examples/data/invoices
"""

import argparse
import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, EmailStr, Field

import byheart


class Item(BaseModel):
    description: byheart.Quote
    quantity: int | None
    amount: Decimal


class Invoice(BaseModel):
    # Dates, amounts, addresses and quotes are copied from the invoice, so the model cannot invent one.
    issued: datetime.date | None = Field(description="the date of the invoice")
    email: EmailStr | None = Field(description="the seller's address")
    items: list[Item]
    total: Decimal = Field(description="the final amount to pay")


def read_invoices(model: byheart.Model, folder: Path) -> pd.DataFrame:
    rows = model.batch(folder, "Extract the fields from this invoice.\n\n{text}", schema=Invoice)
    return pd.DataFrame(rows).drop(columns="text").set_index("file")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="granite-1b-moe")
    arguments = parser.parse_args()
    with byheart.load(arguments.model) as model:
        invoices = read_invoices(model, arguments.folder)

    items = invoices["items"].explode().dropna()
    print(invoices[["issued", "email", "total"]].to_string(), end="\n\n")
    print(pd.DataFrame(list(items), index=items.index).to_string(), end="\n\n")
    for file, reason in invoices["error"].fillna(invoices["review"]).dropna().items():
        print(f"Check {file}: {reason}")
    print("Sum of the totals:", invoices["total"].dropna().sum())
