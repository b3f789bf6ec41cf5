"""The records that the Python API returns, which can also show themselves."""

from armnn_cli.profiling.model_comparison.records import ModelComparison
from armnn_cli.profiling.records import Profile
from armnn_cli.reports.model_comparison.document import comparison_document
from armnn_cli.reports.model_comparison.table import comparison_table
from armnn_cli.reports.saved import Document, profile_document
from armnn_cli.reports.table import profile_table


class ProfileReport(Profile):
    def to_dict(self) -> Document:
        """What `--profile --json` prints."""
        return profile_document(self)

    def __str__(self) -> str:
        return profile_table(self)


class ComparisonReport(ModelComparison):
    def to_dict(self) -> Document:
        """What `--compare-model --json` prints."""
        return comparison_document(self)

    def __str__(self) -> str:
        return comparison_table(self)
