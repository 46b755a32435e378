import hashlib
import pickle

import numpy as np
import pytest

from byheart.tasks.methods import classifier as module
from byheart.tasks.methods.classifier import ExampleClassifier

TEXTS = [f"{word} number {n}" for word in ("refund", "delivery", "password") for n in range(6)]
ANSWERS = [index // 6 for index in range(18)]


def unit_vectors(count):
    values = np.frombuffer(hashlib.shake_128(b"noise").digest(count * 64), np.uint8).reshape(count, 64)
    return np.where(values > 127, 0.125, -0.125).astype(np.float32)


def test_words_and_spellings_decide_where_embeddings_are_noise():
    vectors = unit_vectors(21)
    classifier = ExampleClassifier(TEXTS, vectors[:18], ANSWERS, 3)
    classifier = pickle.loads(pickle.dumps(classifier))  # as another machine gets it
    for answer, text in enumerate(["REFUND please", "late deliverys", "my passwrd"]):
        probabilities = classifier.probabilities(text, vectors[18 + answer])
        assert np.argmax(probabilities) == answer and sum(probabilities) == pytest.approx(1)


def test_embeddings_decide_where_no_word_is_known():
    meanings = unit_vectors(3)
    classifier = ExampleClassifier(TEXTS, meanings[ANSWERS], ANSWERS, 3)
    assert [np.argmax(classifier.probabilities("返金", vector)) for vector in meanings] == [0, 1, 2]


def test_an_example_that_is_left_out_has_no_say_in_its_own_answer():
    answers = [2, *ANSWERS[1:]]  # the first is mislabelled
    classifier = ExampleClassifier(TEXTS, unit_vectors(18), answers, 3)
    assert np.argmax(classifier.left_out(0)) == 0


def test_a_product_has_the_same_bits_in_any_order_of_sums():
    left, right = np.random.default_rng(0).normal(size=(2, 128, 128))
    assert np.array_equal(module._product(left, right), module._product(left[:, ::-1], right[::-1]))


@pytest.mark.parametrize("size", [100, 300])
def test_the_inverse_is_numpys(size):
    vectors = unit_vectors(size).astype(float)
    matrix = vectors @ vectors.T + 0.3 * np.eye(size)
    np.testing.assert_allclose(module._invert(matrix.copy()), np.linalg.inv(matrix), atol=1e-10)


def test_the_weights_have_the_same_bits_on_every_machine():
    weights = ExampleClassifier(TEXTS, unit_vectors(18), ANSWERS, 3)._ridge._weights
    assert hashlib.sha256(weights.astype("<f8").tobytes()).hexdigest()[:16] == "a45b38436a3ebcf9"
