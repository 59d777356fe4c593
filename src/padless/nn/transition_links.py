"""Finding the structure of a tagging scheme in a CRF's transitions, for PyTorch and for C."""

import numpy as np


def within_entity_transitions(transitions: np.ndarray) -> np.ndarray | None:
    """Return the `(from, to)` tag pairs `[links, 2]` that are legal only inside an entity.

    In a tagging scheme such as BIO, any tag that may end a sentence may be followed by any tag that
    may start one. The few other legal transitions, such as B-PER to I-PER, are called links here.
    Return None unless `transitions` is a mask of 0 and -inf with that structure. Learned
    transition scores are not.
    """
    legal = transitions == 0
    may_start, may_end, may_follow = legal[0, 1:], legal[1:, 0], legal[1:, 1:]
    end_then_start = may_end[:, None] & may_start
    if (legal | np.isneginf(transitions)).all() and (may_follow >= end_then_start).all():
        return np.argwhere(may_follow > end_then_start)
    return None
