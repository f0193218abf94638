"""The error of an export."""


class ExportError(ValueError):
    """Something cannot become a submission. The message says why, and what to change."""

    def _render_traceback_(self) -> list[str]:
        return [f"ExportError: {self}"]
