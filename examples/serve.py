"""Serves a saved model over HTTP.

pip install fastapi uvicorn
KITHREC_MODEL=model.kith uvicorn examples.serve:app
curl 'localhost:8000/recommendations?user=7&n=5'
curl 'localhost:8000/recommendations-for?item=12&item=40'
"""

import os
from typing import Annotated

from fastapi import FastAPI, Query, Request
from fastapi.responses import JSONResponse

import kithrec as kr

Length = Annotated[int, Query(ge=1, le=1000)]

# FastAPI answers requests on many threads, so each request gets one.
model = kr.load(os.environ["KITHREC_MODEL"]).set_params(threads=1)
app = FastAPI()


@app.get("/recommendations")
def recommendations(user: str, n: Length = 10) -> dict[str, object]:
    """A user whom the model does not know gets popular items."""
    items, scores = model.recommend_arrays(user, n, on_unknown="popular")
    return {"items": items.tolist(), "scores": scores.tolist()}


@app.get("/recommendations-for")
def recommendations_for(item: Annotated[list[str], Query()], n: Length = 10) -> dict[str, object]:
    """For a visitor, from the items of their visit."""
    table = model.recommend_for(item, n=n)
    return {"items": table["item"].tolist(), "scores": table["score"].tolist()}


@app.exception_handler(kr.KithrecError)
def refuse(request: Request, error: kr.KithrecError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)
