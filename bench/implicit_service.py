"""The route of `kithrec serve`, as one would write it around implicit. It runs on the event loop, which is quickest."""

import os
import pickle
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse

model, matrix, rows, item_ids = pickle.loads(Path(os.environ["IMPLICIT_MODEL"]).read_bytes())
app = FastAPI()


@app.get("/health")
async def health() -> Response:
    return JSONResponse({})


@app.get("/v1/recommendations")
async def recommendations(user: str, n: int = 10) -> Response:
    items, scores = model.recommend(rows[user], matrix[rows[user]], N=n)
    listed = zip(item_ids[items].tolist(), scores.tolist(), strict=True)
    return JSONResponse({"items": [{"item": item, "score": score, "name": item} for item, score in listed]})
