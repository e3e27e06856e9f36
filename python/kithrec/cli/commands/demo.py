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
    from kithrec.data.splits import per_user
    from kithrec.models.als.wmf import WMF
    from kithrec.models.base import state_of

    data = synthetic(users=3000, items=4000, events=150_000, names=True, random_state=seed)
    print(f"This data is synthetic: {as_dataset(data).summary()}.")
    print("Each listener has a main genre and a second one. The names show genres to you; the model never sees them.")

    train, test = per_user(data, test_size=0.2, random_state=seed)
    started = perf_counter()
    model = WMF(random_state=seed).fit(train)
    print(f"\nWMF, with no settings, learned from 80% of each listener's items in {perf_counter() - started:.2f} s.")

    user = str(data.user_ids[0])
    item = str(data.item_ids[state_of(model).popularity.argmax()])
    played = train.to_frame().query("user == @user").nlargest(6, "value")["item"]
    print(f"\n{user} played {', '.join(played)} the most. The model recommends:\n")
    print(aligned(model.recommend(user, n=5)))
    print(f"\nThe items most like {item}:\n")
    print(aligned(model.similar_items(item, n=5)), flush=True)

    print("\nQuality on the other 20%, beside recommending the most popular items to everyone:\n", flush=True)
    print(aligned(quality_table(with_popularity(model), test, metrics=["recall@20", "ndcg@20", "coverage@20"])))
    print("\nNow your own data:\n\n  kithrec fit plays.csv --holdout 0.2 -o model.kith\n  kithrec recommend model.kith")
