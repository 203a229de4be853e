"""`predict --listen`: the Open Inference Protocol, its limits, and following a job."""

import contextlib
import csv
import json
import shutil
import signal
import socket
import struct

import numpy as np
import pytest
import tritonclient.http as triton
from launch import ROOT, SHARDWELL, fail, succeed
from running import Running, checkpoints, until
from served import Served, inputs_of, outputs_of
from servers import JOB, Servers

INFER = "/v2/models/m/infer"


def rows_in(path, count=None):
    with path.open() as file:
        return list(csv.DictReader(file))[:count]


def predicted(model, data, *flags):
    printed = succeed(SHARDWELL, "predict", "--model", model, "--data", data, *flags).stdout
    return list(csv.DictReader(printed.splitlines()))


def assert_answers(outputs, expected):
    assert list(outputs["label"]) == [row["label"] for row in expected]
    probabilities = [float(row["probability"]) for row in expected]
    assert list(outputs["probability"]) == pytest.approx(probabilities, rel=1e-5)


@pytest.fixture
def run(train, customers):
    return train(customers, *JOB, "--epochs", 2, "--resample", 0.5).model.parent


@pytest.fixture
def served(run):
    with Served(run) as server:
        yield server


@pytest.mark.parametrize("is_binary", [False, True])
def test_tritons_client_gets_the_answers_of_predict(run, served, customers, is_binary):
    rows = rows_in(customers)
    client = triton.InferenceServerClient(f"127.0.0.1:{served.port}")
    assert all([client.is_server_live(), client.is_server_ready(), client.is_model_ready("m")])
    assert not client.is_model_ready("other")
    assert client.get_server_metadata()["name"] == "shardwell"
    inputs = []
    for described in client.get_model_metadata("m")["inputs"]:
        name, datatype = described["name"], described["datatype"]
        cells = [row[name] for row in rows]
        if datatype == "FP64" and (is_binary or all(cells)):
            values = np.array([float(cell or "nan") for cell in cells])
        else:
            values, datatype = np.array(cells, object), "BYTES"
        inputs.append(triton.InferInput(name, [len(rows)], datatype))
        inputs[-1].set_data_from_numpy(values, binary_data=is_binary)
    result = client.infer("m", inputs, request_id="7")
    client.close()
    assert result.get_response()["id"] == "7"
    outputs = {name: result.as_numpy(name) for name in ("label", "probability")}
    assert_answers(outputs, predicted(run, customers))
    assert served.metric("rows_total") == len(rows)


def test_a_regression_and_libsvm(train, tmp_path):
    lines = [f"{i % 7 * 1.5 + i / 100} 1:{i % 7} {2 + i % 50}:1" for i in range(200)]
    data = tmp_path / "data.svm"
    data.write_text("\n".join(lines))
    model = train(data, "--epochs", 1).model
    with Served(model) as server:
        values = outputs_of(server.infer([{"features": line} for line in lines]))["value"]
    assert values == pytest.approx([float(row["value"]) for row in predicted(model, data)], 1e-5)


def test_images(train, images):
    with Served(train(images, "--epochs", 1).model) as server:
        (described,) = server.ask("/v2/models/m")[1]["inputs"]
        width = described["shape"][1]
        image = described | {"shape": [2, width], "data": [[0] * width, [255] * width]}
        status, answer = server.ask(INFER, {"inputs": [image]})
    assert status == 200
    assert len(set(outputs_of(answer)["probability"])) == 2


def test_bad_requests_are_told_why(served, customers):
    rows = rows_in(customers, 2)
    good = inputs_of(rows)
    number = next(
        each["name"]
        for each in served.ask("/v2/models/m")[1]["inputs"]
        if each["datatype"] == "FP64"
    )

    def changed(**fields):
        return {
            "inputs": [each | fields if each["name"] == number else each for each in good["inputs"]]
        }

    for body, status, reason in [
        ("{", 400, "not JSON"),
        (b'{"\xff": 1}', 400, "not JSON"),
        ("[" * 100_000, 400, "nested"),
        ({"inputs": 1}, 400, 'the array "inputs"'),
        (changed(name="other"), 400, f'"{number}" is missing'),
        ({"inputs": good["inputs"] * 2}, 400, "twice"),
        (changed(data=[1]), 400, "its shape has 2 elements, and its data 1"),
        (changed(data=[1], shape=[1]), 400, "rows, but"),
        (changed(data=[1] * 4, shape=[2, 2]), 400, "must have the shape"),
        (changed(data=[[1, 2], []]), 400, "Write a list as"),
        (changed(data=[[1, 2], []], shape=[2, 1]), 400, "nested as its shape"),
        (changed(shape=[-1]), 400, "not a whole number"),
        (changed(shape=[10**6]), 413, "65536 rows"),
        (changed(datatype="FP8"), 400, "no datatype"),
        (changed(data=[1, "word"]), 400, "row 2"),
        (changed(parameters={"binary_data_size": 8}), 400, "cut off"),
        (good | {"outputs": [{"name": "logit"}]}, 400, 'no output "logit"'),
    ]:
        answer = served.ask(INFER, body)
        assert (answer[0], reason in answer[1]["error"]) == (status, True), answer
    assert served.ask("/v2/models/other/infer", good)[0] == 404
    assert served.ask("/v2/models/m/versions/9/infer", good)[0] == 404
    assert served.ask(INFER)[0] == 405
    assert served.ask(INFER, good, {"Content-Encoding": "gzip"})[0] == 415
    answer = served.ask(INFER, good | {"outputs": [{"name": "label"}]})[1]
    assert list(outputs_of(answer)) == ["label"]
    assert served.metric('requests_total{code="404"}') == 2


def send(server, content):
    peer = socket.create_connection(("127.0.0.1", server.port), 60)
    peer.sendall(content)
    return peer


def head(length, more=""):
    return f"POST {INFER} HTTP/1.1\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def test_malformed_oversized_and_slow_requests_harm_no_other(served, customers):
    rows = rows_in(customers, 300)
    expected = served.infer(rows)
    chunks = (
        f"POST {INFER} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        + (b"100000\r\n" + b" " * 2**20 + b"\r\n") * 9
    )
    for content, status in [
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (head(-1), 400),
        (head(10**12), 413),
        (chunks, 413),
        (head(1, f"Filler: {'x' * 20_000}\r\n"), 431),
        (head(1, "Expect: 100-continue\r\n"), 100),
    ]:
        with send(served, content) as peer:
            assert peer.recv(12) == f"HTTP/1.1 {status}".encode()
    with send(served, head(100) + b"{") as peer:  # It ends with a reset.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with contextlib.ExitStack() as slow:
        for content in [b"", b"POST /v2", head(8 << 20) + b"{"] * 200:
            slow.enter_context(send(served, content))
        assert served.infer(rows, connection=served.connect()) == expected


def test_sigterm_finishes_a_request_that_has_begun(served, customers):
    body = json.dumps(inputs_of(rows_in(customers, 1))).encode()
    assert served.ask("/v2/health/live")[0] == 200  # This connection then idles.
    with send(served, head(len(body), "Expect: 100-continue\r\n")) as peer:
        assert b"100 Continue" in peer.recv(100)
        served.signal(signal.SIGTERM, 0)
        assert served.connection.sock.recv(1) == b""
        peer.sendall(body)
        answer = peer.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 200")
    assert b"probability" in answer
    assert served.wait() == 0


def test_the_token(run, tmp_path):
    assert "needs --token-file" in fail(
        2, SHARDWELL, "predict", "--model", run, "--listen", "192.0.2.1:8080"
    )
    token = "a-token-only-for-this-test"
    (tmp_path / "token").write_text(token + "\n")
    (tmp_path / "token").chmod(0o600)
    with Served(run, "--token-file", tmp_path / "token") as server:
        for wrong in "", token, f"Bearer {token}x", f"Bearer {token.upper()}":
            for path in "/v2", "/v2/models/m", "/metrics", "/v2/health/../models/m":
                assert server.ask(path, headers={"Authorization": wrong})[0] in (401, 404)
        assert server.ask(INFER, {})[0] == 401
        assert server.ask("/v2/health/ready")[0] == 200
        assert server.ask("/v2/models/m", headers={"Authorization": f"Bearer {token}"})[0] == 200


def test_a_checkpoint_answers_as_the_model_of_its_step(train, customers):
    flags = "--epochs", 2, "--resample", 0.5, "--checkpoint-every", 3
    out = train(customers, "--model", "wide-deep", "--batch", 16, *flags).model.parent
    assert predicted(checkpoints(out)[-1], customers) == predicted(out, customers)


def test_a_checkpoint_without_its_threshold_is_refused():
    (old,) = (ROOT / "tests/samples/format-1/train").glob("*-step-10")
    assert "did not store the threshold" in fail(2, SHARDWELL, "predict", "--model", old)


def test_following_a_job_answers_from_the_step_that_it_names(customers, tmp_path):
    rows, out, answers = rows_in(customers), tmp_path / "out", {}
    flags = "--epochs", 10**6, "--checkpoint-every", "0.1s", "--keep-checkpoints", 10**4
    with Served(out, "--follow") as server:
        assert server.ask("/v2/health/live")[0] == 200
        assert server.ask("/v2/health/ready")[0] == server.ask(INFER, {})[0] == 503
        model = "--model", "wide-deep", "--batch", 16
        with Running(SHARDWELL, "train", "--data", customers, "--out", out, *model, *flags):
            until(lambda: server.ask("/v2/health/ready")[0] == 200)

            def has_seen_enough():
                answer = server.infer(rows)
                step = answer["parameters"]["step"]
                assert answer["model_version"] == str(step)
                assert step >= max(answers, default=0)
                answers[step] = outputs_of(answer)
                return len(answers) == 5

            until(has_seen_enough)
    for step, outputs in answers.items():
        checkpoint = next(out.glob(f"checkpoints/0*-step-{step}"))
        assert_answers(outputs, predicted(checkpoint, customers))


def test_a_damaged_save_leaves_the_model_before(run, customers):
    rows, newest = rows_in(customers, 5), checkpoints(run)[-1]
    with Served(run, "--follow") as server:
        before = server.infer(rows)
        copy = shutil.copytree(newest, run / "copy")
        (copy / "part-0").write_bytes(b"x" + (copy / "part-0").read_bytes()[1:])
        copy.rename(newest.with_name("00000099-step-99"))
        server.await_line("a save cannot be taken up")
        assert server.infer(rows) == before
        assert server.metric("model_load_failures_total") == 1


def test_standing_servers_save_by_default_for_a_follower(customers, tmp_path):
    job = "--data", customers, *JOB, "--epochs", 10**6, "--patience", 10**6, "--job", "live"
    with Servers(2, "--out", tmp_path) as servers, Served(tmp_path / "live", "--follow") as server:
        servers.spawn(SHARDWELL, "train", *job)
        until(lambda: server.metric("model_loads_total") >= 2, timeout=25)
        assert server.infer(rows_in(customers, 1))["parameters"]["step"] > 0
