"""Which format and which compression a client gets.

prometheus_client has these too, but importing it takes 9 MiB and it compresses at level 9.
"""

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"


def accepts_gzip(accept_encoding: str) -> bool:
    weights = _weights(accept_encoding)
    return weights.get("gzip", weights.get("*", 0)) > 0


def prefers_openmetrics(accept: str) -> bool:
    weights = _weights(accept)
    wanted = weights.get("application/openmetrics-text", 0)
    return wanted > 0 and wanted >= weights.get("text/plain", 0)


def _weights(header: str) -> dict[str, float]:
    """The highest `q` of each choice in an Accept header."""
    weights: dict[str, float] = {}
    for choice in header.lower().split(","):
        name, *parameters = (part.strip() for part in choice.split(";"))
        try:
            weight = next((float(p[2:]) for p in parameters if p.startswith("q=")), 1.0)
        except ValueError:
            continue
        weights[name] = max(weight, weights.get(name, 0))
    return weights
