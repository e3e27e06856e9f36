"""kithrec demo"""

from time import perf_counter
from typing import Annotated

from typer import Option


def demo(seed: Annotated[int, Option(metavar="N", help="Seeds the data and the model.")] = 0) -> None:
    """Train on generated data, and show what comes out. Needs no file and no network."""
    from kithrec.cli.output import aligned
    from kithrec.cli.reports import quality_table, with_popularity
    from kithrec.data.datasets.synthetic import synthetic
    from kithrec.data.interactions import as_dataset
    from kithrec.data.splits import by_time
    from kithrec.models.als.wmf import WMF
    from kithrec.models.base import state_of
    from kithrec.models.blend.model import Blend

    data = synthetic(users=3000, items=4000, events=150_000, times=True, names=True, random_state=seed)
    print(f"This data is synthetic: {as_dataset(data).summary()}.")
    print("Each listener has a main genre and a second one. The names show genres to you; the model never sees them.")

    train, test = by_time(data, test_size=0.2)
    started = perf_counter()
    model = Blend(random_state=seed).fit(train)
    print(f"\nBlend, with no settings, learned from the first 80% of the plays in {perf_counter() - started:.2f} s.")

    user = str(data.user_ids[0])
    item = str(data.item_ids[state_of(model).popularity.argmax()])
    played = train.to_frame().query("user == @user")["item"].value_counts().index[:6]
    print(f"\n{user} played {', '.join(played)} the most. The model recommends:\n")
    print(aligned(model.recommend(user, n=5)))
    print(f"\nThe items most like {item}:\n")
    print(aligned(model.similar_items(item, n=5)), flush=True)

    print("\nHow well it foretells the last 20%, beside plain WMF and the most popular items:\n", flush=True)
    systems = {"Blend": model} | with_popularity(WMF(random_state=seed).fit(train))
    print(aligned(quality_table(systems, test, metrics=["recall@20", "ndcg@20", "coverage@20"])))
    print("\nNow your own data:\n\n  kithrec fit plays.csv --model blend --holdout 0.2 -o model.kith")
    print("  kithrec recommend model.kith")
