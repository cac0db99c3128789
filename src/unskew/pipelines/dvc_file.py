"""Read `dvc.yaml`, and replace unskew's stages in it. The user's own lines stay as they are."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from unskew.errors import ConfigError

FILE = "dvc.yaml"
_HEADER = "# Written by `unskew stages`, from the pipelines. To change it, run that again.\n"


def generated_stages(workspace: Path) -> dict[str, Any]:
    """Return the stages that `unskew stages` wrote, by name."""
    stages = _parse_stages(_read_text(workspace))
    return {name: stage for name, stage in stages.items() if "unskew" in stage.get("meta", {})}


def with_stages(workspace: Path, stages: dict[str, Any]) -> str:
    """Return the file's text, with `stages` in place of the generated ones.

    A user's stage keeps its name. The file is edited as text, since loading and dumping would
    drop comments and respell values.
    """
    text = _read_text(workspace)
    generated = generated_stages(workspace)
    user_stages = {
        name: stage for name, stage in _parse_stages(text).items() if name not in generated
    }
    stages = {name: stage for name, stage in stages.items() if name not in user_stages}
    dumped = ""
    if stages:
        dumped = yaml.safe_dump(stages, sort_keys=False, width=200)

    sections = {}
    if root := yaml.compose(text):
        sections = {key.value: (key, value) for key, value in root.value}
    if "stages" not in sections:
        return text + "stages:\n" + textwrap.indent(dumped, "  ")

    lines = text.splitlines(keepends=True)
    heading, body = sections["stages"]
    indent = 2
    if not body.value:
        lines[heading.start_mark.line] = "stages:\n"
    elif body.flow_style:
        raise ConfigError(f"{FILE} lists its stages in braces. Give each its own lines.")
    for name, stage in body.value or ():
        indent = name.start_mark.column
        if name.value in generated:
            _blank_out(lines, name.start_mark.line, stage.end_mark.line)
    lines[heading.start_mark.line] += textwrap.indent(dumped, " " * indent)
    return "".join(lines)


def _blank_out(lines: list[str], start: int, end: int) -> None:
    """Empty these lines, except for comments, which may be about the next stage."""
    for index in range(start, end):
        content = lines[index].strip()
        if content and not content.startswith("#"):
            lines[index] = ""


def _read_text(workspace: Path) -> str:
    file = workspace / FILE
    if not file.exists():
        return _HEADER
    return file.read_text(encoding="utf-8").removesuffix("\n") + "\n"


def _parse_stages(text: str) -> dict[str, Any]:
    try:
        document = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise ConfigError(f"{FILE} is not valid YAML: {error}") from error
    return document.get("stages") or {}
