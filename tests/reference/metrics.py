"""Each metric for one list and one set of held-out items."""

from math import log2


def metrics(ranked, truth, k):
    hit_ranks = [rank for rank, item in enumerate(ranked[:k], 1) if item in truth]
    cap = min(k, len(truth))
    return {
        "recall": len(hit_ranks) / len(truth),
        "capped_recall": len(hit_ranks) / cap,
        "precision": len(hit_ranks) / k,
        "map": sum(hits / rank for hits, rank in enumerate(hit_ranks, 1)) / cap,
        "ndcg": sum(1 / log2(rank + 1) for rank in hit_ranks) / sum(1 / log2(rank + 2) for rank in range(cap)),
        "hit_rate": float(bool(hit_ranks)),
        "mrr": 1 / hit_ranks[0] if hit_ranks else 0.0,
    }
