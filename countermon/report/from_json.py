"""Reads the report that a running daemon sends."""

from typing import Any

import cattrs

from countermon.errors import UserError
from countermon.report.model import DaemonDetails, DaemonReport, InterfaceReport

_converter = cattrs.Converter()
_converter.register_structure_hook(float, lambda number, _: number + 0)  # 300 stays 300
_converter.register_structure_hook_func(
    lambda kind: kind == InterfaceReport.__annotations__["details"],
    lambda fields, _: _converter.structure(fields, DaemonDetails),
)


def daemon_report(document: dict[str, Any]) -> DaemonReport:
    try:
        interfaces = [fields | {"details": fields} for fields in document["interfaces"]]
        return _converter.structure(document | {"interfaces": interfaces}, DaemonReport)
    except (KeyError, TypeError, cattrs.BaseValidationError) as error:
        problem = cattrs.transform_error(error)[0]
        raise UserError(f"the daemon's report is not as expected: {problem}") from None
