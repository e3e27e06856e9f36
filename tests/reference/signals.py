"""Blend's signals for one user, on dense arrays.

A model is a dict of the arguments of kernels.Signals, with dense `related`. A user is a dict of `history` (a value for
each item), `events` (rows of item, value, time, kind and basket, or None), `cart` (its items), `in_session`, `vector`
and `profile`.
"""

import numpy as np

from tests.reference.neighbours import highest

ITEM, PRODUCT, VECTOR, UNIT_VECTOR, PROFILE, STEPS = range(6)
BY_LIKE, BY_PLACE, BY_AGE, BY_BASKET, BY_CART, BY_OVERLAP = range(6)
OTHER, SEEN_BEFORE, SIMILAR, FRIEND, POPULAR, NEW, TRENDING = range(7)
ANY_KIND = -1
TARGET, OTHER_KIND, UNDO = range(0, 192, 64)


def is_of(kind, wanted):
    return wanted in (ANY_KIND, kind) or (wanted == TARGET and kind < OTHER_KIND)


def counted_events(user, wanted=ANY_KIND):
    return [
        (item, time, basket)
        for item, value, time, kind, basket in user["events"] or []
        if value > 0 and user["history"][item] > 0 and kind < UNDO and is_of(kind, wanted)
    ]


def ages_of(model, events):
    start, now, _ = model["counting"][0]
    return np.array([(now - np.clip(time, start, now)) / (now - start) for _, time, _ in events])


def marked(user, items):
    return np.isin(np.arange(len(user["history"])), list(items))


def having(user, wanted):
    """The likes with an event of a kind. One with no event at all is of a target."""
    is_bare = (user["history"] > 0) & ~marked(user, (item for item, *_ in counted_events(user)))
    return marked(user, (item for item, *_ in counted_events(user, wanted))) | (is_bare & is_of(TARGET, wanted))


def is_browsed(user):
    seen = (item for item, _, _, kind, _ in user["events"] or [] if not OTHER_KIND <= kind < UNDO)
    return marked(user, (item for item, *_ in counted_events(user))) & ~marked(user, seen)


def baskets(user):
    """Baskets × items, in order, without the cart's."""
    found = {}
    for item, time, basket in counted_events(user, TARGET):
        last = found.setdefault((basket, 0 if basket else time), set())
        last.add(item)
    rows = [marked(user, items) for items in found.values() if not (user["cart"] and items is last)]
    return np.reshape(rows, (-1, len(user["history"]))) * 1.0


def counts(model, user, weighting):
    by, half_life, kind, span = weighting
    is_like = user["history"] > 0
    in_cart = marked(user, user["cart"]) * is_like
    if by in (BY_LIKE, BY_CART):
        return (having(user, kind) if by == BY_LIKE else in_cart) * 1.0
    if by == BY_BASKET:
        places = np.arange(len(baskets(user)))[::-1]
        weights = 0.5 ** (places / half_life) * (places <= 6 * half_life)
        return weights @ baskets(user) / max(weights.sum(), 1)
    if by == BY_OVERLAP:
        return (baskets(user) @ in_cart) ** 2 / baskets(user).sum(axis=1) @ baskets(user)
    if not counted_events(user):
        places = np.arange(is_like.sum())[:span]
        each = np.sum(0.5 ** (places / half_life)) / max(is_like.sum(), 1)
        return is_like * is_of(TARGET, kind) * (each if by == BY_PLACE else user["history"])
    events = counted_events(user, kind)
    if by == BY_PLACE:
        places = np.arange(len(events))[::-1]
        weights = 0.5 ** (places / half_life) * ((places < span) & (places <= 6 * half_life))
    else:
        weights = 0.5 ** (ages_of(model, events) / half_life)
    return np.bincount(np.array([item for item, *_ in events], int), weights, len(is_like)) * 1.0


def unit(vector):
    return vector / (np.linalg.norm(vector) or 1)


def rows_of(*scaled):
    return sum(vectors.astype(float) * scales[:, None] for vectors, scales in scaled)


def terms(model, user):
    """Signals × likes × items, up to a factor for each signal and item."""
    n_items = len(user["history"])
    found = np.zeros((len(model["signals"]), n_items, n_items))
    for number, (shape, weighting, steps, block, related, is_squared, *_) in enumerate(model["signals"]):
        if shape == PRODUCT:
            found[number] = np.eye(n_items) if related is None else related ** (1 + is_squared)
        elif shape not in (ITEM, PROFILE):
            found[number] = rows_of(*model["steps"][steps]) @ model["blocks"][block][0].T
        found[number] *= counts(model, user, weighting)[:, None]
    return found[:, user["history"] > 0]


def direction(model, user, signal):
    """What a signal of vectors multiplies an item's by."""
    shape, weighting, steps, *_, scale, _ = signal
    stepped = unit(counts(model, user, weighting) @ rows_of(*model["steps"][steps]))
    directions = {VECTOR: user["vector"], UNIT_VECTOR: unit(user["vector"]), PROFILE: user["profile"]}
    return scale * directions.get(shape, stepped)


def values(model, user, is_pruned=True):
    """Signals × items."""
    is_like = user["history"] > 0
    of_items = iter(model["item_values"].T)
    found = []
    for signal, own in zip(model["signals"], terms(model, user), strict=True):
        shape, _, _, block, *_, scale, _ = signal
        if shape == ITEM:
            found.append(next(of_items))
        elif shape == PRODUCT:
            sums = own.sum(axis=0)
            new = highest(sums * ~is_like, model["most_new"]) if is_pruned else sums
            found.append(np.log1p(scale * np.where(is_like, sums, new)))
        else:
            found.append(rows_of(model["blocks"][block]) @ direction(model, user, signal))
    return np.array(found, float)


def context(model, user):
    likes = user["history"] > 0
    events = counted_events(user)
    _, audiences, has_kinds = model["counting"]
    found = [1, np.log1p(likes.sum()), np.log((ages_of(model, events)[-1] if events else 0) + 0.003)]
    found.append(np.log(max(len(events) / likes.sum(), 1)) if events else 0)
    found.append(np.log1p(audiences[events[-1][0]]) if events else np.log1p(audiences) @ likes / max(likes.sum(), 1))
    in_cart = marked(user, user["cart"]) * likes
    found += [np.log1p(in_cart.sum()), (in_cart * baskets(user).any(axis=0)).sum() / max(in_cart.sum(), 1)]
    of_kinds = [np.log1p(having(user, TARGET).sum())]
    for kind in range(OTHER_KIND, OTHER_KIND + 3):
        own = having(user, kind)
        of_kinds += [np.log1p(own.sum()), np.log(((own & having(user, TARGET)).sum() + 0.5) / (own.sum() + 3))]
    return np.array([*found, *np.multiply(of_kinds, has_kinds)])


def has_only_profile(user):
    return not ((user["history"] > 0).any() or user["vector"].any())


def has_nothing(user):
    return has_only_profile(user) and not user["profile"].any()


def weights(model, user, mixture):
    """(New items, own items, browsed items) × signals."""
    slopes, low, high = mixture
    ages = ages_of(model, counted_events(user))
    in_session = user["in_session"] or (np.clip(2 - ages[0] / model["counting"][0][2], 0, 1) if len(ages) else 0)
    shares = [0, 0, 1, 0] if has_only_profile(user) else [1 - in_session, in_session, 0, 0]
    shares = [0, 0, 0, 1] if user["cart"] else shares
    return np.einsum("p,c,pics->is", shares, context(model, user).clip(low, high), slopes.reshape(4, 3, len(low), -1))


def classes(user):
    return (user["history"] > 0) * 1 + is_browsed(user)


def scores(model, user, mixture):
    return np.choose(classes(user), weights(model, user, mixture) @ values(model, user))


def reason(model, user, mixture, item, friend_share, usual_item, standings, of_strangers, nearness):
    """The reason, and the like behind it or -1."""
    likes = np.flatnonzero(user["history"] > 0)
    if item in likes:
        return SEEN_BEFORE, item
    of_likes = np.zeros((9, len(likes)))
    of_item, of_others = np.zeros((2, 9))
    usual = iter(usual_item[len(model["blocks"]) * len(user["vector"]) :])
    usual_rows = usual_item[: len(model["blocks"]) * len(user["vector"])].reshape(len(model["blocks"]), -1)
    parts = (
        weights(model, user, mixture)[0],
        values(model, user, is_pruned=False)[:, item],
        terms(model, user)[..., item],
    )
    for signal, weight, value, own in zip(model["signals"], *parts, strict=True):
        shape, _, _, block, *_, code = signal
        gain = value - (0 if shape in (ITEM, PRODUCT) else usual_rows[block] @ direction(model, user, signal))
        if shape == ITEM:
            of_item[code] += weight * (value - next(usual))
        elif shape == PROFILE:
            of_others[code] += weight * gain
        elif code != SEEN_BEFORE:
            share = friend_share * (shape in (VECTOR, UNIT_VECTOR))
            of_others[FRIEND] += weight * value * share
            of_likes[code] += weight * gain * (1 - share) * own / (own.sum() or 1)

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
