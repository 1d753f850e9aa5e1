"""`make bench [ONLY="burst scale"]`: prints each benchmark as a table, and redraws the chart after `burst`."""

import os
import sys

from tests.bench import burst, chart, commands, features, gang, scale, traces
from tests.bench.rig import fresh_lab


def _burst():
    rows = burst.run()
    chart.draw(rows)
    return rows


def _commands():
    with fresh_lab() as cluster:
        cluster.operator.start()
        return {name: {"s": round(value, 3)} for name, value in commands.run(cluster).items()}


BENCHMARKS = {
    "burst": _burst,
    "scale": scale.run,
    "gang": lambda: {name: {"s": value} for name, value in gang.run().items()},
    "traces": traces.run,
    "features": features.run,
    "commands": _commands,
}


def table(rows):
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(str(row.get(column, "")) for column in columns)] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    os.environ["NO_GCE_CHECK"] = "true"
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}\n\n{table(BENCHMARKS[name]())}", flush=True)
