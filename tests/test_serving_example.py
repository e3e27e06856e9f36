import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import kithrec as kr


def test_the_server_answers(small, tmp_path):
    model = kr.WMF(random_state=0).fit(small)
    model.save(tmp_path / "model.kith")
    with subprocess.Popen(
        [sys.executable, "-m", "uvicorn", "examples.serve:app", "--host", "127.0.0.1", "--port", "0"],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"KITHREC_MODEL": str(tmp_path / "model.kith")},
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line)))

            def get(query):
                with build_opener(ProxyHandler({})).open(address + query, timeout=30) as response:
                    return json.load(response)["items"]

            assert get("/recommendations?user=jazz-fan-001") == model.recommend("jazz-fan-001")["item"].tolist()
            assert get("/recommendations?user=x&n=3") == model.recommend_for(n=3)["item"].tolist()
            assert get("/recommendations-for?item=folk-001") == model.recommend_for("folk-001")["item"].tolist()
            with pytest.raises(HTTPError, match="422") as refusal:
                get("/recommendations?user=x&n=0")
            refusal.value.close()
        finally:
            server.terminate()
