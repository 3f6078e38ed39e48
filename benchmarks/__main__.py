import compileall
import os
import platform
import sys

from benchmarks import commands, console, growth, overview, packages, recording, rehearsal, transcripts
from tests.support.network import enter_private_network
from tests.support.projects import ROOT

enter_private_network()
compileall.compile_dir(ROOT / "preflight_tui", quiet=1)  # as installing a wheel does
print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}\n")
print("| work | measured | target |\n|---|---|---|")
GROUPS = (commands, rehearsal, recording, transcripts, packages, growth, console, overview)
for benchmark in (each for group in GROUPS for each in group.ALL):
    if not sys.argv[1:] or benchmark.__name__ in sys.argv[1:]:
        for row in benchmark():
            print("| " + " | ".join(row) + " |", flush=True)
