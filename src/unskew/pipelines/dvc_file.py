"""Read `dvc.yaml`, and replace unskew's stages in it. The user's own lines stay as they are."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from unskew.errors import ConfigError

FILE = "dvc.yaml"
_HEADER = "# Written by `unskew stages`, from the pipelines. To change it, run that again.\n"


def generated_stages(workspace: Path) -> dict[str, Any]:
    stages = _stages_in(_text_of(workspace))
    return {name: stage for name, stage in stages.items() if "unskew" in stage.get("meta", {})}


def with_stages(workspace: Path, stages: dict[str, Any]) -> str:
    """The file's text, with `stages` in place of the generated ones. A user's stage keeps its name.

    It is edited as text, since loading and dumping would drop comments and respell values.
    """
    text, generated = _text_of(workspace), generated_stages(workspace)
    theirs = {name: stage for name, stage in _stages_in(text).items() if name not in generated}
    stages = {name: stage for name, stage in stages.items() if name not in theirs}
    dumped = yaml.safe_dump(stages, sort_keys=False, width=200) if stages else ""

    root, lines = yaml.compose(text), text.splitlines(keepends=True)
    sections = {key.value: (key, value) for key, value in root.value} if root else {}
    if "stages" not in sections:
        return text + "stages:\n" + textwrap.indent(dumped, "  ")
    heading, listed = sections["stages"]
    indent = 2
    if not listed.value:
        lines[heading.start_mark.line] = "stages:\n"
    elif listed.flow_style:
        raise ConfigError(f"{FILE} lists its stages in braces. Give each its own lines.")
    for name, stage in listed.value or ():
        indent = name.start_mark.column
        if name.value in generated:
            _blank_out(lines, name.start_mark.line, stage.end_mark.line)
    lines[heading.start_mark.line] += textwrap.indent(dumped, " " * indent)
    return "".join(lines)


def _blank_out(lines: list[str], start: int, end: int) -> None:
    """All but comments, which may be about the next stage."""
    for at in range(start, end):
        if lines[at].strip() and not lines[at].lstrip().startswith("#"):
            lines[at] = ""


def _text_of(workspace: Path) -> str:
    file = workspace / FILE
    if not file.exists():
        return _HEADER
    return file.read_text(encoding="utf-8").removesuffix("\n") + "\n"


def _stages_in(text: str) -> dict[str, Any]:
    try:
        document = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise ConfigError(f"{FILE} is not valid YAML: {error}") from error
    return document.get("stages") or {}
