"""The saved report: to JSON, back from it, and several merged into one."""

import dataclasses
import json
import math
import types
import typing
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from gradsan.errors import GradsanError
from gradsan.findings.model import (
    STATES,
    Finding,
    Memory,
    Parameter,
    Report,
    Term,
    fullest,
    in_reading_order,
)

FORMAT_VERSION = 1


def to_json(report: Report) -> str:
    return json.dumps({"version": FORMAT_VERSION, **dataclasses.asdict(report)}, indent=1) + "\n"


def load(path: Path) -> Report:
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise GradsanError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise GradsanError(f"{path} is damaged, or is not a JSON report: {error}") from None
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise GradsanError(
            f"{path} has format version {version}, and this gradsan reads up to "
            f"{FORMAT_VERSION}: upgrade gradsan"
        )
    if type(version) is not int or "findings" not in data:
        raise GradsanError(f'{path} is not a gradsan report: it needs "version" and "findings"')
    try:
        return typing.cast(Report, decode(Report, data, "report"))
    except ValueError as error:
        raise GradsanError(f"{path} is damaged: {error}") from None


_hints = cache(typing.get_type_hints)


def decode(kind: Any, value: Any, where: str) -> Any:
    """Build a value of the annotated type `kind`. Keys that it does not know are passed over."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else decode(arguments[0], value, where)
    if origin is Literal and value in arguments:
        return value
    if origin is tuple and isinstance(value, list):
        return tuple(decode(arguments[0], v, f"{where}[{i}]") for i, v in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {k: decode(arguments[1], v, f"{where}.{k}") for k, v in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        fields = {}
        for field in dataclasses.fields(kind):
            if field.name in value:
                inner = f"{where}.{field.name}"
                fields[field.name] = decode(_hints(kind)[field.name], value[field.name], inner)
            elif field.default is field.default_factory is dataclasses.MISSING:
                raise ValueError(f'{where} has no "{field.name}"')
        return kind(**fields)
    if _is_plain(kind, value):
        return kind(value)
    raise ValueError(f"{where} cannot be {json.dumps(value)[:40]}")


def _is_plain(kind: Any, value: Any) -> bool:
    if type(value) is int:
        return kind in (int, float) and value.bit_length() <= 64
    return type(value) is kind and (kind is not float or math.isfinite(value))


def merge(reports: Sequence[Report]) -> Report:
    """One finding a cause, with the ranks that met it; the memory of the fullest process."""
    merged: dict[object, Finding] = {}
    for finding in in_reading_order(f for report in reports for f in report.findings):
        first = merged.setdefault(finding.key, finding)
        ranks = tuple(sorted({*first.ranks, *finding.ranks}))
        merged[finding.key] = dataclasses.replace(first, ranks=ranks)
    longest = max(reports, key=lambda report: report.steps)
    stepped = [r.optimizer_steps for r in reports if r.optimizer_steps is not None]
    return Report(
        findings=tuple(merged.values()),
        program=", ".join(dict.fromkeys(r.program for r in reports if r.program)),
        steps=longest.steps,
        recorded_steps=longest.recorded_steps,
        unobserved=tuple(dict.fromkeys(text for r in reports for text in r.unobserved)),
        memory=_merged_memory(reports),
        ranks=tuple(sorted({rank for report in reports for rank in report.ranks})),
        complete=all(report.complete for report in reports),
        parameters=_merged_parameters(reports),
        terms=_merged_terms(reports),
        optimizer_steps=max(stepped, default=None),
        checked=tuple(dict.fromkeys(rule for report in reports for rule in report.checked)),
    )


def _merged_memory(reports: Sequence[Report]) -> Memory | None:
    memories = [report.memory for report in reports if report.memory]
    devices = fullest(device for memory in memories for device in memory.devices)
    highest = max(memories, key=lambda memory: memory.peak_bytes, default=None)
    return highest and dataclasses.replace(highest, devices=devices)


def _merged_parameters(reports: Sequence[Report]) -> tuple[Parameter, ...]:
    named: dict[str, list[Parameter]] = {}
    for parameter in (parameter for report in reports for parameter in report.parameters):
        named.setdefault(parameter.name, []).append(parameter)
    return tuple(min(each, key=lambda p: STATES.index(p.state)) for each in named.values())


def _merged_terms(reports: Sequence[Report]) -> tuple[Term, ...]:
    merged: dict[object, Term] = {}
    for term in (term for report in reports for term in report.terms):
        first = merged.setdefault(key := (term.name, term.location, term.backward), term)
        reaches = dict.fromkeys((*first.reaches, *term.reaches))
        cut = (name for name in dict.fromkeys((*first.cut, *term.cut)) if name not in reaches)
        merged[key] = dataclasses.replace(first, reaches=tuple(reaches), cut=tuple(cut))
    return tuple(merged.values())
