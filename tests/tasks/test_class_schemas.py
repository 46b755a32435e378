import datetime
import enum
import pickle
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import (
    AliasChoices,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    EmailStr,
    Field,
    RootModel,
    SecretStr,
    field_validator,
)

from byheart import Quote
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tasks.class_schemas import schema_of_class
from byheart.tasks.definition import Definition
from byheart.tasks.task import Result
from byheart.tasks.typed_answers import TypedAnswers


class Item(BaseModel):
    name: Quote | None
    quantity: int | None
    amount: Decimal = Field(gt=0)


class Bill(BaseModel):
    day: datetime.date | None = Field(None, alias="issued on", description="when it was written")
    total: Decimal
    contact: EmailStr | None
    shop: str
    kind: Literal["food", "travel"] | None
    items: list[Item] = []


FIELDS = (
    "issued on:date:when it was written,total:money!,contact:email,shop:string!,kind:food|travel,"
    "items:list(name:quote,quantity:integer,amount:money!)"
)


def task_of(form=None, **given):
    schema = {"schema": schema_of_class(form)} if form else {}
    return Definition(prompt="{text}", **schema, **given).plain_task(Settings(), ["text"], "the input")


def read(form, values, text="none", **more):
    result, typed = TypedAnswers(task_of(form), form).read({"text": text}, Result(values, **more))
    return result.error or typed


def test_a_class_asks_the_model_what_the_same_fields_do():
    ours, theirs = task_of(Bill), task_of(fields=FIELDS)
    assert ours.system_message() == theirs.system_message()
    assert ours.grounded == theirs.grounded
    assert pickle.loads(pickle.dumps(ours)).grounded[-1].schema() == theirs.grounded[-1].schema()


def test_answers_come_back_as_the_classs_types_under_its_aliases():
    items = [{"name": "Tea", "quantity": None, "amount": 0.1}]
    values = {"issued on": "2026-03-03", "total": 1049.9, "contact": None, "shop": "A", "kind": None}
    typed = read(Bill, values | {"items": items}, "Tea 0.10\nTotal $1,049.90")
    assert typed["issued on"] == datetime.date(2026, 3, 3)
    assert (str(typed["total"]), str(typed["items"][0]["amount"])) == ("1049.90", "0.10")
    assert Bill.model_validate(typed).day == typed["issued on"]


class Total(BaseModel):
    model_config = ConfigDict(strict=True)

    total: Decimal


@pytest.mark.parametrize("cell", ["Total $12,345,678,901,234,567.89", Decimal("12345678901234567.89")])
def test_a_decimal_has_the_digits_that_a_float_loses(cell):
    assert read(Total, {"total": 12345678901234567.89}, cell) == {"total": Decimal("12345678901234567.89")}


def test_amounts_that_a_float_cannot_tell_apart_fail_the_row():
    text = "$12,345,678,901,234,567.89 or $12,345,678,901,234,567.88"
    assert "may be" in read(Total, {"total": 12345678901234567.89}, text)


class Size(enum.Enum):
    SMALL, LARGE = 1, 2


class Part(BaseModel):
    price: Decimal
    size: Size = Size.SMALL
    code: str = Field(pattern="^[A-Z]+$")


class Order(BaseModel):
    """An order of parts."""

    title: str = Field("untitled", validation_alias=AliasChoices("heading", "h"), serialization_alias="x")
    parts: list[Part] | None

    @field_validator("title", mode="before")
    @classmethod
    def shout(cls, title):
        if title == "bad":
            raise ValueError("it is no title")
        return title.upper()


def test_a_record_keeps_what_its_schema_asks_of_the_members_that_are_not_grounded():
    task = task_of(Order)
    _, size, code = task.grounded[0].members
    assert size.schema()["enum"] == [1, 2, None] and code.schema()["pattern"] == "^[A-Z]+$"
    assert "An order of parts." in task.system_message()


def test_defaults_and_validators_apply():
    parts = [{"price": 2.0, "size": None, "code": "A"}]
    assert read(Order, {"heading": None, "parts": parts}) == {
        "heading": "untitled",
        "parts": [{"price": 2, "size": 1, "code": "A"}],
    }
    assert read(Order, {"heading": "nuts", "parts": []})["heading"] == "NUTS"
    assert read(Order, {"heading": "bad", "parts": []}) == "Order refuses heading 'bad': it is no title"


def test_only_a_class_that_asks_for_a_time_zone_gets_one():
    class Flight(BaseModel):
        leaves: datetime.datetime
        boards: datetime.time | None
        lands: AwareDatetime

    leaves, boards, lands = schema_of_class(Flight)["properties"].values()
    for member, text in ((leaves, "2026-03-03T14:30:00"), (boards, "14:30:00")):
        assert re.match(member["pattern"], text) and not re.match(member["pattern"], f"{text}Z")
    assert lands["format"] == "date-time"


def test_cells_have_plain_values_of_their_fields_types():
    class Colour(enum.StrEnum):
        RED = "red"

    class Account(BaseModel):
        fee: Decimal = 0
        tax: Decimal | None = 0.1
        code: SecretStr
        stock: dict[Colour, int]

    cells = read(Account, {"fee": None, "tax": None, "code": "a1", "stock": {"red": 5}})
    assert repr(cells) == repr({"fee": Decimal(0), "tax": Decimal("0.1"), "code": "a1", "stock": {"red": 5}})


def test_an_answer_that_was_cut_short_keeps_its_finished_fields():
    assert read(Bill, {"issued on": "2026-03-03"}, truncated=True) == {"issued on": datetime.date(2026, 3, 3)}


def test_a_field_that_lies_too_deep_is_named_and_stays_exact(caplog):
    class Sale(BaseModel):
        sum: Total | None

    assert read(Sale, {"sum": {"total": "0.100000000000000000001"}}) == {
        "sum": {"total": Decimal("0.100000000000000000001")}
    }
    assert "Sale.sum.total lies too deep" in caplog.text


class Node(BaseModel):
    children: list["Node"]


class Dated(BaseModel):
    day: datetime.date
    tree: Node


def test_a_class_may_contain_itself_unless_it_is_grounded():
    assert read(Node, {"children": [{"children": []}]}) == {"children": [{"children": []}]}
    with pytest.raises(RequestError, match="cannot contain itself"):
        task_of(Dated)


def test_a_set_is_asked_for_as_a_list():
    assert "uniqueItems" not in schema_of_class(RootModel[set[int]])
    assert read(RootModel[set[int]], {"answer": [2, 1, 2]}) == {"answer": [1, 2]}


def test_a_root_model_fills_one_column():
    assert read(RootModel[list[int]], {"answer": [1]}) == {"answer": [1]}


def test_nothing_is_grounded_in_images():
    assert "x-grounded" not in str(schema_of_class(Bill, has_text=False))


def test_mistakes_are_named():
    class Hook(BaseModel):
        call: Callable[[], None]

    with pytest.raises(RequestError, match="Hook has no JSON schema"):
        task_of(Hook)
    with pytest.raises(RequestError, match="x-grounded of a must be one of date, money"):
        task_of(schema={"properties": {"a": {"x-grounded": ["cash"]}}})
    with pytest.raises(RequestError, match="a/items cannot be grounded"):
        task_of(schema={"properties": {"a": {"items": {"x-grounded": "date"}}}})
