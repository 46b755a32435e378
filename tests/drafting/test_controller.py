import math
import random
from collections import Counter

import pytest

from byheart.backends.protocol import Draw
from byheart.drafting import controller as controller_module
from byheart.drafting.acceptance import Acceptance
from byheart.drafting.controller import Controller, DraftInput
from byheart.drafting.costs import StepCosts
from byheart.drafting.source import DraftRequest, Guess

RIGHT, WRONG = 1, 2


class Oracle:
    """Guesses right as often as it is told to, and takes as long as it is told to."""

    def __init__(self, accuracy, name="oracle", seconds=0.0):
        self.accuracy, self.name, self.seconds = accuracy, name, seconds
        self.spent = 0.0
        self.random = random.Random(0)

    def open(self, subject):
        return self

    def guess(self, context):
        self.spent += self.seconds
        return [Guess(RIGHT if self.random.random() < self.accuracy else WRONG, 4)]


def by_name(oracles):
    return {oracle.name: oracle.open for oracle in oracles}


def sent(state):
    return [token for link in state.chain[: state.sent] for token in link.tokens]


def memory_bound(width):
    return 0.05 * max(1 + 0.02 * width, width / 5)


def compute_bound(width):
    return 0.05 * width


class Simulation:
    def __init__(self, cost, sources, slow=None, sequences=1):
        self.cost, self.slow = cost, slow
        self.outcomes = Counter()
        self.controller = Controller(
            by_name(sources), by_name([slow] if slow else []), vocabulary=10, end_tokens={0}
        )
        self.draftings = [
            self.controller.open(DraftRequest("", "", "", Draw(0), True)) for _ in range(sequences)
        ]

    def speedup(self, steps=600):
        plain = len(self.draftings)
        tokens, seconds = 0, -self.slow.spent if self.slow else 0
        for _ in range(steps):
            self.controller.draft(dict.fromkeys(self.draftings, DraftInput(None, 100)), plain, 256)
            drafts = {state: sent(state) for state in self.draftings}
            width = plain + sum(map(len, drafts.values()))
            for drafting, draft in drafts.items():
                new = [*draft, WRONG].index(WRONG) + 1
                self.outcomes.update(self.controller.learn(drafting, [RIGHT] * new))
                tokens += new
            self.controller.observe_step(width, self.cost(width))
            seconds += self.cost(width)
        seconds += self.slow.spent if self.slow else 0
        return tokens / seconds / (plain / self.cost(plain))


@pytest.mark.parametrize("accuracy", [0.3, 0.6, 0.9])
def test_it_comes_close_to_the_best_fixed_length(accuracy):
    best = max(
        sum(accuracy**place for place in range(width)) * memory_bound(1) / memory_bound(width)
        for width in range(1, 30)
    )
    assert Simulation(memory_bound, [Oracle(accuracy)]).speedup() > 0.9 * best


@pytest.mark.parametrize(
    ("cost", "accuracy", "sequences"),
    [(memory_bound, 0.0, 1), (compute_bound, 0.6, 1), (memory_bound, 0.6, 8)],
)
def test_it_costs_almost_nothing_where_drafts_do_not_pay(cost, accuracy, sequences):
    assert Simulation(cost, [Oracle(accuracy)], sequences=sequences).speedup() > 0.97


def test_it_starts_again_when_the_work_changes():
    oracle = Oracle(0.0)
    simulation = Simulation(memory_bound, [oracle])
    simulation.speedup()
    oracle.accuracy = 0.95
    assert simulation.speedup() > 2.5


def test_it_learns_which_source_to_believe():
    simulation = Simulation(memory_bound, [Oracle(0.0, "liar"), Oracle(1.0, "honest")])
    assert simulation.speedup() > 4
    assert simulation.outcomes["liar", False] < 10


@pytest.mark.parametrize(
    ("accuracy", "seconds", "least"), [(0.9, 0.005, 2.0), (0.05, 0.01, 0.96), (0.9, 0.08, 0.96)]
)
def test_a_slow_source_is_asked_only_while_it_pays(monkeypatch, accuracy, seconds, least):
    slow = Oracle(accuracy, "model", seconds)
    monkeypatch.setattr(controller_module.time, "perf_counter", lambda: slow.spent)
    assert Simulation(memory_bound, [], slow).speedup(2000) > least


def test_costs_keep_their_shape_under_noise_and_a_change_of_load():
    costs, noise = StepCosts(), random.Random(0)
    for step in range(3000):
        width = noise.choice([1, 1, 2, 4, 8])
        costs.observe(width, memory_bound(width) * (2 if step > 1500 else 1) * noise.uniform(0.9, 1.1))
    for width in (1, 2, 4, 8):
        assert costs.seconds(width) == pytest.approx(2 * memory_bound(width), rel=0.12)


@pytest.mark.parametrize("knee", [2, 8])
def test_prompts_show_what_wide_steps_cost_before_any_has_run(knee):
    costs = StepCosts()
    for width in (256, 100, *[1] * 8):
        costs.observe(width, 0.05 * math.hypot(1, width / knee))
    assert costs.seconds(12) == pytest.approx(0.05 * math.hypot(1, 12 / knee), rel=0.15)


class Forcing:
    """A grammar that forces five tokens after every guess."""

    complete = False

    def copy(self):
        return self

    def advance(self, token):
        return True

    def forced(self):
        return [9] * 5


@pytest.mark.parametrize("most", [3, 6, 15])
def test_a_guess_goes_with_all_the_tokens_that_it_forces_or_not_at_all(most):
    simulation = Simulation(lambda width: 0.05, [Oracle(1.0)])
    simulation.speedup(100)
    (state,) = simulation.draftings
    simulation.controller.draft({state: DraftInput(Forcing(), most)}, 1, 256)
    assert sent(state) == [RIGHT, 9, 9, 9, 9, 9] * (most // 6)


def test_a_trait_that_tells_right_guesses_from_wrong_ones_is_learnt_in_a_few_cases():
    acceptance = Acceptance()
    guesses = [Guess(WRONG, 16, 1.0, ["in an example"]), Guess(RIGHT, 2, 0.5, ["in the document"])]
    for _ in range(4):
        acceptance.observe([acceptance.rate("lookup", guess) for guess in guesses], RIGHT)
    assert max(acceptance.rate("lookup", guess) for guess in guesses).token == RIGHT


def test_one_tenants_answers_do_not_change_what_is_drafted_for_another():
    controller = Controller(by_name([Oracle(1.0)]), {}, vocabulary=10, end_tokens={0})

    def first_chance(tenant, answer):
        drafting = controller.open(DraftRequest(tenant, "", "", Draw(0), True))
        controller.draft({drafting: DraftInput(None, 1)}, 1, 8)
        chance = drafting.chain[0].chance
        controller.learn(drafting, [answer])
        return chance

    anns = [first_chance("ann", WRONG) for _ in range(5)]
    assert anns[-1] < anns[0] == first_chance("bob", RIGHT)
    controller.forget("ann")
    assert first_chance("ann", WRONG) == anns[0]
