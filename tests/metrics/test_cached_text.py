from prometheus_client.parser import text_string_to_metric_families

from countermon.metrics.cached_text import CachedText, labels
from countermon.metrics.rows import UnattributedRow


def samples(text, **by_target):
    table = [(labels(target=name), UnattributedRow(value)) for name, value in by_target.items()]
    families = text_string_to_metric_families(b"".join(text.render(table, False)).decode())
    return {each.labels["target"]: each.value for family in families for each in family.samples}


def test_the_text_follows_every_change_of_values_and_labels():
    text = CachedText()
    for table in ({"a": 1}, {"a": 1}, {"a": 2}, {"b": 2}, {}, {"b": 2}, {"b": 2, '%"\\\n': 3}):
        assert samples(text, **table) == table


def test_a_value_of_none_gives_no_sample():
    assert samples(CachedText(), a=None, b=0) == {"b": 0}
