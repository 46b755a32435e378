"""A grounded field's probability: its share among what the grammar let the model write."""

import math
from collections.abc import Callable, Iterable, Sequence

from byheart.chat.reply import Logprob

RIVALS_SEEN = 20  # at each token

# Whether some allowed value's JSON could start with these bytes, or be followed by them.
Fits = Callable[[bytes], bool]


def share(logprobs: Sequence[Logprob], place: range, is_same: Fits, is_rival: Fits) -> float:
    """`place` is where the value's bytes stand among those of the tokens.

    At each token, the probability parts between this value, however it is spelt, and the others. What the
    model would have spent on anything else is left out, so this costs no work beyond the answer itself.
    """
    result, written = 1.0, b""
    for token in logprobs:
        before, written = written, written + token.token
        if len(written) <= place.start or len(before) >= place.stop:
            continue
        same, rivals = [math.exp(token.logprob)], list[float]()
        for other in token.top:
            lead, value = (whole := before + other.token)[: place.start], whole[place.start :]
            if other.token_id != token.token_id and value and lead == written[: place.start]:
                if is_same(value):
                    same.append(math.exp(other.logprob))
                elif is_rival(value):
                    rivals.append(math.exp(other.logprob))
        # The likeliest rival that was not seen is no likelier than the least of those that were.
        if not rivals and is_rival(before[place.start :]) and not is_rival(written[place.start :]):
            rivals.append(math.exp(min(each.logprob for each in (token, *token.top))))
        if total := math.fsum(same + rivals):
            result *= math.fsum(same) / total
    return result


def one_of(values: Iterable[bytes]) -> Fits:
    known = list(values)
    return lambda start: any(value.startswith(start) or start.startswith(value) for value in known)
