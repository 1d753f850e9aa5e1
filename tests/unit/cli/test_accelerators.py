import json
import subprocess
import sys

import yaml
from click.testing import CliRunner, Result

from slicewright.cli.accelerators import accelerators


def run(*arguments: str) -> Result:
    return CliRunner().invoke(accelerators, arguments)


def test_sized_names_give_one_row_each_in_order() -> None:
    keys = ["name", "accelerator", "machineType", "topology", "hostsPerSlice", "chipsPerHost"]
    expected = [
        dict(zip(keys, row, strict=True))
        for row in [
            ("v6e-8", "tpu-v6e-slice", "ct6e-standard-4t", "2x4", 2, 4),
            ("l4-1", "nvidia-l4", "g2-standard-12", "", 1, 1),
            ("tpu7x-512", "tpu7x", "tpu7x-standard-4t", "4x8x8", 64, 4),
        ]
    ]
    assert json.loads(run("v6e-8", "l4-1", "tpu7x-512", "-o", "json").stdout) == expected
    assert yaml.safe_load(run("v6e-8", "l4-1", "tpu7x-512", "-o", "yaml").stdout) == expected


def test_table() -> None:
    assert run("v6e-16", "l4-2").stdout.splitlines() == [
        "NAME    ACCELERATOR    MACHINE TYPE      TOPOLOGY  HOSTS  CHIPS",
        "v6e-16  tpu-v6e-slice  ct6e-standard-4t  4x4       4      4",
        "l4-2    nvidia-l4      g2-standard-24    -         1      2",
    ]


def test_the_overview_fits_80_columns() -> None:
    table = run().stdout
    assert max(map(len, table.splitlines())) <= 80
    assert {"v3-8", "ct6e-standard-8t", "t4-4", "a3-edgegpu-8g", "a5x-highgpu-4g-metal"} <= set(table.split())


def test_every_bad_name_is_reported_and_nothing_is_printed() -> None:
    result = run("v6e-16", "v6e-17", "tpu-v9-slice", "-o", "json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Use v6e-16 or v6e-32" in result.stderr
    assert "does not list tpu-v9-slice" in result.stderr


def test_the_command_loads_no_heavy_library() -> None:
    command = [sys.executable, "-X", "importtime", "-m", "slicewright", "accelerators", "v6e-16"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "slicewright.catalog" in loaded
    assert not loaded & {"pydantic", "kopf", "kubernetes", "grpc", "rich", "yaml"}
