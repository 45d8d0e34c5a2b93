"""Which format and which compression a client gets.

The `q` weights are read here, because prometheus_client takes the first choice that it knows.
"""

from prometheus_client.exposition import choose_encoder

TEXT = "text/plain"
OPENMETRICS = "application/openmetrics-text"


def accepts_gzip(accept_encoding: str) -> bool:
    weights = _weights(accept_encoding)
    return weights.get("gzip", weights.get("*", 0)) > 0


def prefers_openmetrics(accept: str) -> bool:
    weights = _weights(accept)
    wanted = weights.get(OPENMETRICS, 0)
    return wanted > 0 and wanted >= weights.get(TEXT, 0)


def metrics_content_type(openmetrics: bool) -> str:
    # Without the client's parameters, or it would name a version that we do not write.
    _, content_type = choose_encoder(OPENMETRICS if openmetrics else TEXT)
    return content_type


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
