"""The errors of an export."""


class ExportError(ValueError):
    """Something cannot become a submission. The message says why, and what to change."""

    def _render_traceback_(self) -> list[str]:
        return [f"ExportError: {self}"]


class NameTakenError(FileExistsError):
    """Everyone meets this on their second export, so a notebook shows it without the stack."""

    def _render_traceback_(self) -> list[str]:
        return [f"FileExistsError: {self}"]
