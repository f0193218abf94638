"""Source text as highlighted HTML."""

import re
from dataclasses import dataclass
from html import escape
from itertools import groupby

# Colours are inline, since JupyterLab drops <style> from a notebook that it has not run itself.
QUIET = "color:#858585"
# As wide and as small as a cell's own code, and a line that is still too long breaks between words.
_LIKE_A_CELL = "margin:0;font-size:13px;word-break:normal"
_BAR = "margin:12px 0 6px;padding:3px 6px;border-top:2px solid #858585;background-color:rgba(133,133,133,.15)"


@dataclass(frozen=True, repr=False)
class Source:
    """Source text that a notebook shows highlighted. A `title` stands in a bar above it."""

    text: str
    language: str = "cuda"
    title: str = ""

    def __repr__(self) -> str:
        return f"--- {self.title} ---\n{self.text}" if self.title else self.text

    def _repr_html_(self) -> str:
        lines = highlighted(self.text.strip("\n"), self.language)
        code = "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ")
        bar = f'<div style="{_BAR}"><b>{as_html_text(self.title)}</b></div>' if self.title else ""
        return f'{bar}<pre style="{_LIKE_A_CELL}">{code}</pre>'


def highlighted(source: str, language: str) -> list[str]:
    """The HTML of each source line."""
    from pygments.lexers import get_lexer_by_name
    from pygments.token import Comment, Keyword, Literal, Name

    styles = {
        Comment.Preproc: "color:#b06fb8",
        Comment: QUIET,
        Keyword: "color:#2b83cc",
        Name.Builtin: "color:#b06fb8",
        Literal: "color:#15956f",
    }
    lexer = get_lexer_by_name(language, stripnl=False, tabsize=4)
    lines = [""]
    runs = groupby(
        lexer.get_tokens(source),
        lambda token: next((style for kind, style in styles.items() if token[0] in kind), None),
    )
    for style, tokens in runs:
        for number, piece in enumerate("".join(text for _, text in tokens).split("\n")):
            if number:
                lines.append("")
            # No-break spaces keep the indentation where styles are stripped.
            piece = re.sub(r"^ +| {2,}" if not lines[-1] else " {2,}", _unbreakable, as_html_text(piece))
            lines[-1] += f'<span style="{style}">{piece}</span>' if style and piece else piece
    return lines


def _unbreakable(spaces: re.Match[str]) -> str:
    return "\N{NO-BREAK SPACE}" * len(spaces[0])


def as_html_text(text: str) -> str:
    # A lone dollar sign in its own element cannot open a MathJax formula.
    return escape(text, quote=False).replace("$", "<span>$</span>")
