"""Blend's signals for one user, on dense arrays.

A model is a dict of the arguments of kernels.Signals, with dense `related`. A user is a dict of `history` (a value for
each item), `events` (rows of item, value and time, or None), `vector` and `profile`.
"""

import numpy as np

from tests.reference.neighbours import highest

ITEM, PRODUCT, VECTOR, UNIT_VECTOR, PROFILE, STEPS = range(6)
BY_LIKE, BY_PLACE, BY_AGE = range(3)
OTHER, SEEN_BEFORE, SIMILAR, FRIEND, POPULAR, NEW, TRENDING = range(7)


def counted_events(model, user):
    """The items and the ages of the events that count."""
    start, now, _ = model["clock"]
    rows = [(item, time) for item, value, time in user["events"] or [] if value > 0 and user["history"][item] > 0]
    return [item for item, _ in rows], np.array([(now - np.clip(time, start, now)) / (now - start) for _, time in rows])


def counts(model, user, by, half_life):
    is_like = user["history"] > 0
    items, ages = counted_events(model, user)
    if by == BY_LIKE:
        return is_like * 1.0
    if not items:
        places = np.arange(is_like.sum())
        return is_like * (
            user["history"] if by == BY_AGE else np.sum(0.5 ** (places / half_life)) / max(len(places), 1)
        )
    places = np.arange(len(items))[::-1]
    weights = 0.5 ** (ages / half_life) if by == BY_AGE else 0.5 ** (places / half_life) * (places <= 6 * half_life)
    return np.bincount(items, weights, len(is_like))


def unit(vector):
    return vector / (np.linalg.norm(vector) or 1)


def rows_of(*scaled):
    return sum(vectors.astype(float) * scales[:, None] for vectors, scales in scaled)


def terms(model, user):
    """Signals × likes × items, up to a factor for each signal and item."""
    n_items = len(user["history"])
    found = np.zeros((len(model["signals"]), n_items, n_items))
    for number, (shape, by, half_life, steps, block, related, is_squared, *_) in enumerate(model["signals"]):
        if shape == PRODUCT:
            found[number] = np.eye(n_items) if related is None else related ** (1 + is_squared)
        elif shape not in (ITEM, PROFILE):
            found[number] = rows_of(*model["steps"][steps]) @ model["blocks"][block][0].T
        found[number] *= counts(model, user, by, half_life)[:, None]
    return found[:, user["history"] > 0]


def values(model, user, is_pruned=True):
    """Signals × items."""
    is_like = user["history"] > 0
    of_items = iter(model["item_values"].T)
    found = []
    for (shape, by, half_life, steps, block, *_, scale, _), own in zip(
        model["signals"], terms(model, user), strict=True
    ):
        if shape == ITEM:
            found.append(next(of_items))
        elif shape == PRODUCT:
            sums = own.sum(axis=0)
            new = highest(sums * ~is_like, model["most_new"]) if is_pruned else sums
            found.append(np.log1p(scale * np.where(is_like, sums, new)))
        else:
            stepped = unit(counts(model, user, by, half_life) @ rows_of(*model["steps"][steps]))
            directions = {VECTOR: user["vector"], UNIT_VECTOR: unit(user["vector"]), PROFILE: user["profile"]}
            found.append(scale * rows_of(model["blocks"][block]) @ directions.get(shape, stepped))
    return np.array(found, float)


def context(model, user):
    _, ages = counted_events(model, user)
    return np.array([1, np.log1p((user["history"] > 0).sum()), np.log((ages[-1] if len(ages) else 0) + 0.003)])


def has_only_profile(user):
    return not ((user["history"] > 0).any() or user["vector"].any())


def has_nothing(user):
    return has_only_profile(user) and not user["profile"].any()


def weights(model, user, mixture):
    """(New items, own items) × signals."""
    slopes, low, high = mixture
    _, ages = counted_events(model, user)
    in_session = np.clip(2 - ages[0] / model["clock"][2], 0, 1) if len(ages) else 0
    shares = [0, 0, 1] if has_only_profile(user) else [1 - in_session, in_session, 0]
    return np.einsum("p,c,pics->is", shares, context(model, user).clip(low, high), slopes.reshape(3, 2, 3, -1))


def scores(model, user, mixture):
    of_new, of_own = weights(model, user, mixture) @ values(model, user)
    return np.where(user["history"] > 0, of_own, of_new)


def reason(model, user, mixture, item, friend_share, usual_item_values, standings, of_strangers, nearness):
    """The reason, and the like behind it or -1."""
    likes = np.flatnonzero(user["history"] > 0)
    if item in likes:
        return SEEN_BEFORE, item
    of_likes = np.zeros((9, len(likes)))
    of_item, of_others = np.zeros((2, 9))
    usual = iter(usual_item_values)
    parts = (
        weights(model, user, mixture)[0],
        values(model, user, is_pruned=False)[:, item],
        terms(model, user)[..., item],
    )
    for (shape, *_, code), weight, value, own in zip(model["signals"], *parts, strict=True):
        if shape == ITEM:
            of_item[code] += weight * (value - next(usual))
        elif shape == PROFILE:
            of_others[code] += weight * value
        elif code != SEEN_BEFORE:
            share = friend_share * (shape in (VECTOR, UNIT_VECTOR))
            of_others[FRIEND] += weight * value * share
            of_likes[code] += weight * value * (1 - share) * own / (own.sum() or 1)

    lead = 1 if has_nothing(user) else of_item.sum()
    named = [code for code in range(TRENDING, 9) if of_item[code] > max(lead / 2, 0)]
    in_item = of_strangers if has_nothing(user) else named[-1] if named else standings[item]
    in_item = NEW if standings[item] == NEW else in_item
    if lead <= 0:
        in_item = POPULAR if standings[item] == POPULAR else OTHER
    is_near = np.zeros(len(likes), bool)
    for steps, least in nearness:
        vectors = rows_of(*model["steps"][steps])
        is_near |= vectors[likes] @ vectors[item] >= least[item]
    if (of_likes[SIMILAR] * is_near > 0).any() or in_item not in (OTHER, NEW):
        of_likes[SIMILAR] *= is_near

    offers = [(total, code, -1) for code, total in enumerate(of_others) if total > 0]
    if in_item != OTHER:
        offers.append((max(lead, 1e-30), in_item, -1))
    if of_likes.max(initial=0) > 0:
        code, like = np.unravel_index(of_likes.argmax(), of_likes.shape)
        offers.append((of_likes.sum(), code, likes[like]))
    return max(offers)[1:] if offers else (NEW if standings[item] == NEW else OTHER, -1)
