"""A model behind `predict --listen`, and a plain client for it."""

import http.client
import json
import re

from launch import SHARDWELL
from running import Running


def inputs_of(rows):
    """A request for rows that are dicts."""
    return {
        "inputs": [
            {
                "name": name,
                "datatype": "BYTES",
                "shape": [len(rows)],
                "data": [row[name] for row in rows],
            }
            for name in rows[0]
        ]
    }


def outputs_of(answer):
    return {output["name"]: output["data"] for output in answer["outputs"]}


class Served(Running):
    def __init__(self, model, *flags):
        listen = ["--listen", "127.0.0.1:0", "--name", "m"]
        super().__init__(SHARDWELL, "predict", "--model", model, *listen, *flags)
        self.await_line("is listening")
        self.port = int(re.search(r"127.0.0.1:(\d+)", self.log)[1])
        self.connection = self.connect()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None, headers=None, connection=None):
        """The status and the content."""
        connection = connection or self.connection
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
        return response.status, text if path == "/metrics" else json.loads(text)

    def infer(self, rows, **options):
        status, answer = self.ask("/v2/models/m/infer", inputs_of(rows), **options)
        assert status == 200, answer
        return answer

    def metric(self, name):
        found = re.search(rf"^shardwell_{re.escape(name)} (.*)", self.ask("/metrics")[1], re.M)
        return float(found[1]) if found else 0
