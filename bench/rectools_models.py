"""RecTools' side of bench.peers. It needs NumPy 1, so it runs in an environment of its own, on files.

The folder has train.csv, history.csv and users.csv, and for SASRec validation.csv. It gets the model's lists.
"""

import argparse
import json
from pathlib import Path
from time import process_time
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import EASEModel, SASRecModel

EPOCHS_BETWEEN_CHECKS = 3
PATIENCE = 4  # Checks. By then it is overfitting.


def events(path: Path) -> pd.DataFrame:
    """Rows are in order of time. A second for each keeps that order within a day."""
    table = pd.read_csv(path).rename(columns={"user": "user_id", "item": "item_id"})
    return table.assign(weight=1.0, datetime=pd.to_datetime(table.index, unit="s"))


def sasrec(settings: dict[str, Any]) -> Any:
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    return SASRecModel(**settings, get_trainer_func=lambda: Trainer(accelerator="cpu", **quiet))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", choices=["EASE", "SASRec"])
    parser.add_argument("settings", type=json.loads)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--repeats", action="store_true")
    options = parser.parse_args()
    folder = options.folder
    torch.set_num_threads(1)
    seed_everything(0)
    train = events(folder / "train.csv")
    users = pd.read_csv(folder / "users.csv")["user"]

    def keep_lists(model: Any, history: Dataset, seconds: float) -> None:
        lists = model.recommend(users, history, 20, not options.repeats, on_unsupported_targets="ignore")
        lists[["user_id", "item_id", "rank"]].to_csv(folder / "lists.csv", header=["user", "item", "rank"], index=False)
        (folder / "seconds.json").write_text(json.dumps(seconds))

    if options.model == "EASE":
        likes = train.drop_duplicates(["user_id", "item_id"])
        dataset = Dataset.construct(likes)
        started = process_time()
        model = EASEModel(**options.settings, recommend_n_threads=1).fit(dataset)
        seconds = process_time() - started
        history = pd.concat([likes, events(folder / "history.csv")]).drop_duplicates(["user_id", "item_id"])
        keep_lists(model, Dataset.construct(history[history["item_id"].isin(likes["item_id"])]), seconds)
        return

    dataset = Dataset.construct(train)
    whole = Dataset.construct(events(folder / "history.csv"))
    validation = events(folder / "validation.csv")
    model = sasrec(options.settings)
    seconds = best = 0.0
    failures = 0
    while seconds < options.seconds and failures < PATIENCE:
        started = process_time()
        model.fit_partial(dataset, EPOCHS_BETWEEN_CHECKS, EPOCHS_BETWEEN_CHECKS)
        seconds += process_time() - started
        lists = model.recommend(validation["user_id"], dataset, 10, True, on_unsupported_targets="ignore")
        hit_rate = len(lists.merge(validation, on=["user_id", "item_id"])) / len(validation)
        print(f"{seconds:.0f} s: validation hit rate {hit_rate:.4f}", flush=True)
        failures += 1
        if hit_rate > best:
            failures = 0
            best = hit_rate
            keep_lists(model, whole, seconds)


if __name__ == "__main__":
    main()
