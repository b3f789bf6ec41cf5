"""docs/operators.md says what the code does."""

from armnn_cli.network.control import HANDLE_OPS, RUNTIME_OPS
from tests.operators.support_table import PAGE, current_page


def test_the_table_is_current(cpu_device):
    assert PAGE.read_text() == current_page(), "run `python -m tests.operators.support_table`"


def test_the_operators_that_the_runtime_runs_are_listed():
    assert [op for op in RUNTIME_OPS | HANDLE_OPS if f"`{op}`" not in PAGE.read_text()] == []
