"""Drafts from a multi-token-prediction head, which the backend runs beside the model."""

import math

from byheart.backends.protocol import PredictToken
from byheart.drafting.source import LONGEST_MATCH, DraftRequest, Guess, Proposer


class HeadProposer(Proposer):
    def __init__(self, predict: PredictToken, request: DraftRequest) -> None:
        assert request.locate is not None
        self._predict, self._locate = predict, request.locate
        self._draw = request.draw._replace(top_logprobs=0)  # the request's own noise

    def guess(self, context: str) -> list[Guess]:
        handle, computed = self._locate()
        sample = self._predict(handle, list(map(ord, context[computed:])), self._draw)
        if sample is None or sample.token is None:
            return []
        return [Guess(sample.token, LONGEST_MATCH, math.exp(sample.logprob))]
