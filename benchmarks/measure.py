import statistics
import subprocess
import time

ROUNDS = 15


def timed(project, *argv, code=0):
    def run():
        began = time.perf_counter()
        ended = subprocess.run(argv, cwd=project.root, env=project.env, check=False, capture_output=True, input=b"")
        assert ended.returncode == code, ended
        return time.perf_counter() - began

    return run


def ratio(ours, theirs, count=ROUNDS):
    """The median of rounds that run one straight after the other, so that a busy machine slows both alike."""
    rounds = [(ours(), theirs()) for _ in range(count + 1)][1:]
    low, middle, high = statistics.quantiles(mine / peer for mine, peer in rounds)
    mine, peer = map(statistics.median, zip(*rounds, strict=True))
    return f"{middle:.2f}× (quartiles {low:.2f} and {high:.2f}; {mine * 1000:.0f} ms against {peer * 1000:.0f} ms)"


def p95(seconds):
    return f"{statistics.quantiles(seconds, n=20, method='inclusive')[-1] * 1000:.0f} ms"
