"""Usage: python -m tests.differential [AGENT...]

Prints how each method's verdicts compare with the real launches, and names each row that differs.
"""

import sys
from collections import Counter
from importlib import import_module

from preflight_tui.manifest.settings import AGENTS
from tests.differential.harness import AGREE, DELIBERATE, FALSE_BLOCKED, FALSE_READY, comparison, set_up
from tests.support.network import enter_private_network

COLUMNS = (AGREE, FALSE_READY, DELIBERATE, FALSE_BLOCKED)


def totals(driver, rows):
    counts = {method: Counter() for method in driver.methods}
    for row in rows:
        with set_up(driver, row) as made:
            outcomes = {method: made.check(method) for method in driver.methods}
            made.launch()
        for method, outcome in outcomes.items():
            result = comparison(row, method, outcome)
            counts[method][result] += 1
            if result != AGREE:
                print(f"{driver.title}, {method}, {row.name}: {result}", file=sys.stderr)
    return counts


def main(agents):
    enter_private_network()
    table = [["agent", "method", "set-ups", *COLUMNS], ["---"] * (3 + len(COLUMNS))]
    for agent in agents or sorted(AGENTS):
        module = import_module(f"tests.differential.test_{agent}")
        for method, counts in totals(module.DRIVER, module.ROWS).items():
            table.append([module.DRIVER.title, method, counts.total(), *(counts[name] for name in COLUMNS)])
    for cells in table:
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main(sys.argv[1:])
