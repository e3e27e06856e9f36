"""Run after main_job.py, in its folder, once the extra `serve` is installed."""

import json
import re
import socket
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import kithrec as kr

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]


def get(path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/{path}", timeout=10) as response:
        return response.read().decode()


def page_once_ready(server):
    while server.poll() is None:
        try:
            return get("")
        except OSError:
            time.sleep(0.2)
    raise SystemExit("The server stopped.")


with subprocess.Popen([sys.executable, "-m", "kithrec", "serve", "blend.kith", "--port", str(port)]) as server:
    try:
        files = re.findall(r'"([\w/]+\.(?:css|js))"', page_once_ready(server))
        assert len(files) == 2, files
        assert all(get(name) for name in files)
        served = [entry["item"] for entry in json.loads(get("v1/recommendations?user=metal-fan-048"))["items"]]
        assert served == kr.load("blend.kith").recommend("metal-fan-048")["item"].tolist()
    finally:
        server.terminate()
print("The server and its page ran.")
