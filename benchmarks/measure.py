import statistics
import subprocess
import time

ROUNDS = 7


def timed(project, *argv):
    def run():
        began = time.perf_counter()
        subprocess.run(argv, cwd=project.root, env=project.env, check=True, capture_output=True, input=b"")
        return time.perf_counter() - began

    return run


def ratio(ours, theirs):
    """Medians of alternating rounds, after one to warm up, so that a busy machine slows both alike."""
    rounds = [(ours(), theirs()) for _ in range(ROUNDS + 1)][1:]
    mine, peer = map(statistics.median, zip(*rounds, strict=True))
    return f"{mine / peer:.2f}× ({mine * 1000:.0f} ms against {peer * 1000:.0f} ms)"


def p95(seconds):
    return f"{statistics.quantiles(seconds, n=20, method='inclusive')[-1] * 1000:.0f} ms"
