"""Runs the commands of the Kubernetes manifests in their images, as their user, on loopback.

It needs root, buildah, PyYAML, and the Dockerfile's images `shardwell` and `shardwell-keras`.
"""

import contextlib
import http.client
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
import people
from launch import ROOT
from running import until
from served import inputs_of
from servers import free_addresses

yaml = pytest.importorskip("yaml")
pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("buildah"), reason="needs root and buildah"
)


def manifest(name):
    return list(yaml.safe_load_all((ROOT / "kubernetes" / name).read_text()))[-1]


class Pods(contextlib.ExitStack):
    """Stands in for a kubelet: it mounts the volumes, expands $(NAME), and starts containers."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.token = folder, secrets.token_hex(32)
        for volume, content in (
            ("shared", ""),
            ("secret", secrets.token_hex(32)),
            ("token", self.token),
        ):
            (folder / volume).mkdir(0o770)
            os.chown(folder / volume, 1000, 1000)
            if content:
                (folder / volume / volume).write_text(content)
                (folder / volume / volume).chmod(0o440)
                os.chown(folder / volume / volume, 0, 1000)

    def start(self, template, variables, address=None):
        """`address` takes the place of the one that the pod has to itself."""
        (spec,) = template["spec"]["containers"]
        variables = variables | {each["name"]: each["value"] for each in spec.get("env", [])}
        made = subprocess.run(
            ["buildah", "from", "--pull-never", spec["image"]], capture_output=True, text=True
        )
        if made.returncode != 0:
            pytest.skip(f"the image {spec['image']} has not been built")
        name = made.stdout.strip()
        self.callback(subprocess.run, ["buildah", "rm", name], capture_output=True)
        config = json.loads(subprocess.check_output(["buildah", "inspect", name]))["OCIv1"][
            "config"
        ]
        assert config["User"] == "1000:1000"
        options = [f"--env={key}={value}" for key, value in variables.items()] + [
            f"--volume={self.folder / each['name']}:{each['mountPath']}"
            + (":ro" if each.get("readOnly") else "")
            for each in spec["volumeMounts"]
        ]
        words = [re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], each) for each in spec["args"]]
        words = [address if each.startswith("0.0.0.0:") else each for each in words]
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            command = ["buildah", "run", "--isolation=chroot", *options, name, "--"]
            process = subprocess.Popen(
                [*command, *config["Entrypoint"], *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.callback(process.wait, 60)
        self.callback(process.terminate)
        process.log = log.read_text
        return process


def ask(address, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=10)) as connection:
        connection.request("POST" if body else "GET", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.load(response)


def test_servers_workers_an_evaluator_and_serving(tmp_path):
    (generator,) = manifest("kustomization.yaml")["configMapGenerator"]
    variables = dict(each.split("=") for each in generator["literals"])
    *servers, serving = free_addresses(3)
    variables["SHARDWELL_CONNECT"] = ",".join(servers)
    with Pods(tmp_path) as pods:
        (tmp_path / "shared/data").mkdir()
        people.write(tmp_path / "shared/data/part-0.csv", people.rows(20_000))

        def start(name, address=None):
            return pods.start(manifest(name)["spec"]["template"], variables, address)

        for listener in (
            *(start("ps.yaml", each) for each in servers),
            start("serving.yaml", serving),
        ):
            until(lambda listener=listener: "is listening" in listener.log())
        evaluator, *workers = start("evaluator.yaml"), start("workers.yaml"), start("workers.yaml")
        for each in *workers, evaluator:
            assert each.wait(300) == 0, each.log()
        assert "checkpoint of step" in evaluator.log()
        assert (tmp_path / "shared/run/model.safetensors").stat().st_uid == 1000

        assert ask(serving, "/v2/health/ready")[0] == 200
        body = json.dumps(inputs_of([dict(zip(people.HEADER, next(people.rows(1)), strict=True))]))
        assert ask(serving, "/v2/models/model/infer", body)[0] == 401
        token = {"Authorization": f"Bearer {pods.token}"}
        assert ask(serving, "/v2/models/model/infer", body, token)[1]["parameters"]["step"] > 0


def test_the_tfjob(tmp_path):
    replicas = manifest("tfjob.yaml")["spec"]["tfReplicaSpecs"]
    cluster = {kind.lower(): free_addresses(each["replicas"]) for kind, each in replicas.items()}
    table = np.random.default_rng(0).normal(size=(2000, 4))
    table[:, -1] = table[:, 0] > 1.5
    with Pods(tmp_path) as pods:
        np.savetxt(tmp_path / "shared/table.csv", table, delimiter=",")
        tasks = [
            pods.start(
                each["template"],
                {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})},
            )
            for kind, each in replicas.items()
            for task in ({"type": kind.lower(), "index": i} for i in range(each["replicas"]))
        ]
        for task in reversed(tasks):
            assert task.wait(300) == 0, task.log()
        assert "validation AUC" in "".join(task.log() for task in tasks)
    assert (tmp_path / "shared/keras/model.keras").stat().st_uid == 1000
