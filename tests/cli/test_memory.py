import sys

from launch import PYTHON_ENV, SCENARIOS, succeed, unsanitized


@unsanitized("a ps takes more memory")
def test_many_fast_workers_cannot_fill_a_ps():
    # The shard is 16 MiB, Adam's state 32, and the pending sums of two async steps 32. Holding each
    # worker's push would add 16 for each.
    for workers in 2, 12:
        mebibytes = int(succeed(SCENARIOS, "flood", ranks=workers + 1).stdout) / 1024
        assert 48 <= mebibytes < 80 + 16


@unsanitized("a ps takes more memory")
def test_nor_can_rows_whose_keys_bunch():
    # The rows are 78 MiB. The ps holds them a second time until it can apply the step whole.
    assert 78 <= int(succeed(SCENARIOS, "bunch", ranks=2).stdout) / 1024 < 2 * 78 + 16


@unsanitized("memory is not given back")
def test_the_memory_of_one_large_call_is_given_back():
    code = """import numpy as np, shardwell as sw
def body(worker):
    table = worker.table("t", 16, optimizer=sw.Sgd())
    table.pull(np.arange(3_000_000))
    for _ in range(300):
        table.pull(np.arange(64))
    print(int(open("/proc/self/statm").read().split()[1]) >> 8)
sw.run(body)"""
    assert int(succeed(sys.executable, "-c", code, ranks=2, env=PYTHON_ENV).stdout) < 150  # MiB.
