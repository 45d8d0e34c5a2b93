"""Reports as their readers get them."""

import json

from countermon.report.model import json_fields


def as_json(report):
    return json.loads(json.dumps(report, default=json_fields))
