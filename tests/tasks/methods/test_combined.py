import pickle

import pytest

import byheart
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.jobs.executor import LocalExecutor
from byheart.tasks.definition import Definition
from byheart.tasks.labelling import label_result
from byheart.tasks.methods.base import answer_all
from byheart.tasks.methods.examples import LabelledRow
from byheart.tasks.methods.label_methods import LabelMethods
from byheart.tasks.methods.meanings import may_have_meanings
from byheart.tasks.worker import Worker

LABELS = "food,travel,music"
ROWS = [
    {"text": "A recipe for a tasty dinner"},
    {"text": "The band played a song"},
    {"text": "It is what it is"},
]


@pytest.fixture(scope="module")
def model(home, smollm2):
    with byheart.load("smollm2-135m", home=home, ctx_size=512, threads=1) as model:
        yield model


def plain_task(prompt="{text}", system=None, **form):
    return Definition(prompt=prompt, **form).plain_task(Settings(system=system), ["text"], "in")


def test_the_model_gets_only_the_rows_in_doubt_and_no_row_depends_on_another(model):
    rows = list(model.batch(ROWS, "{text}", labels=LABELS, probabilities=True))
    assert [row["answered_by"] for row in rows] == ["embedder", "embedder", "combined"]
    assert [(row["label"], row["review"]) for row in rows[:2]] == [("food", None), ("music", None)]
    assert rows[2:] == list(model.batch(ROWS[2:], "{text}", labels=LABELS, probabilities=True))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Ich möchte morgen nach Berlin fliegen", LABELS),
        ("ฉันอยากกินข้าว", LABELS),
        ("I want some soup", "Nahrung,Verkehr"),
        ("I want some soup", "yes,no"),
    ],
)
def test_where_the_embedder_cannot_help_the_default_is_plain(model, text, labels):
    default, plain = (
        list(model.batch([{"text": text}], labels=labels, method=method, probabilities=True))
        for method in (None, "plain")
    )
    assert default == plain and default[0]["answered_by"] == "plain"


@pytest.mark.parametrize(
    ("form", "helps"),
    [
        ({"labels": "billing,shipping,other", "prompt": "Say other if none fits.\n{text}"}, True),
        ({"labels": "billing,shipping", "prompt": "Is it 'billing' or 'shipping'?\n{text}"}, True),
        ({"labels": "P1,P2", "descriptions": {"P1": "an outage", "P2": "a wish"}}, True),
        ({"labels": "P1,P2"}, False),
        ({"labels": "low,medium,high"}, False),
        ({"labels": "team_a,team_b"}, False),
        ({"labels": "spam,not spam"}, False),
        ({"labels": "1 star,2 stars,3 stars"}, False),
        ({"labels": "apple,pear", "prompt": "Apple is for complaints.\n{text}"}, False),
        ({"labels": "apple,pear", "system": "Say apple for praise and pear for the rest."}, False),
    ],
)
def test_which_labels_have_a_meaning_of_their_own(form, helps):
    assert may_have_meanings(plain_task(**form)) is helps


def test_descriptions_give_codes_a_meaning(model):
    rows = model.batch(ROWS[:2], labels={"A": "songs and bands", "B": "cooking and meals"})
    assert [(row["label"], row["answered_by"]) for row in rows] == [("B", "embedder"), ("A", "embedder")]
    with pytest.raises(byheart.RequestError, match="'C' is described, but is not one of the labels"):
        plain_task(labels="A,B", descriptions={"C": "it"})


def test_one_example_moves_the_rows_like_it_and_is_held_out_from_itself(model):
    taught = LabelledRow({"text": "The night train to the festival"}, {"label": "music"})
    plain, executor = plain_task(labels=LABELS), LocalExecutor(Worker(model._runtime, model._settings))
    untaught, methods = (LabelMethods(plain, rows, model._settings) for rows in ([], [taught]))
    assert methods.choose(executor).method == "combined"
    task = pickle.loads(pickle.dumps(methods.task("combined", executor)))  # as another machine gets it
    near, far = answer_all(task, [{"text": "The night train to a festival"}, ROWS[0]], executor)
    assert (near.text, far.text) == ("music", "food")
    before = answer_all(untaught.task("combined", executor), [taught.question], executor)
    assert methods.held_out("combined", [0], executor) == before


def test_rows_that_were_picked_for_being_hard_get_no_trial(model):
    rows = [LabelledRow({"text": f"row {n}"}, {"label": "ab"[n % 2]}, is_typical=False) for n in range(30)]
    assert LabelMethods(plain_task(labels="a,b"), rows, model._settings).choose(None) == ("combined", ())


def test_a_missing_embedder_names_the_way_without_it(model, tmp_path):
    settings = model._settings.model_copy(update={"embedder": str(tmp_path / "gone")})
    with pytest.raises(ModelError, match="--method plain"):
        LabelMethods(plain_task(labels=LABELS), [], settings).choose(None)
    assert LabelMethods(plain_task(labels="yes,no"), [], settings).choose(None).method == "plain"


def test_sorting_the_reviews_puts_the_most_doubtful_first():
    results = [label_result({"a": share, "b": 0.05, "c": 0.01}) for share in (0.08, 0.1, 0.79, 0.8)]
    reviews = [doubt for result in results for doubt in result.review]
    assert reviews == sorted(reviews) and len(reviews) == 3 and reviews[0] == "label: 08% sure; it may be b"
