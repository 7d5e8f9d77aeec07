"""PromQL builders. Replicas export the same series, so they are merged with max and never summed."""

TARGET = 'job=~"$job", instance=~"$instance", namespace=~"$namespace"'
CLUSTER = f'{TARGET}, kafka_cluster="$cluster"'


def select_metric(name: str, *matchers: str) -> str:
    return f"kfresh_{name}{{{', '.join([CLUSTER, *matchers])}}}"


def merge_replicas(by: str, name: str, *matchers: str) -> str:
    return f"max by ({by}) ({select_metric(name, *matchers)})"


def query_rate(by: str, name: str, *matchers: str) -> str:
    return f"max by ({by}) (sum by (instance, {by}) (rate({select_metric(name, *matchers)}[$__rate_interval])))"


def query_counter(by: str, name: str, *matchers: str) -> str:
    return f"max by ({by}) (sum by (instance, {by}) ({select_metric(name, *matchers)}))"


def query_label(by: str, label: str, name: str, *matchers: str) -> str:
    """Returns one series per `by` label set, even if replicas report different values of `label`."""
    return f"topk by ({by}) (1, {merge_replicas(f'{by}, {label}', name, *matchers)})"


def count_series(expr: str) -> str:
    """Counts the series of `expr`. An empty result becomes 0 only while kfresh_up is 1."""
    return f"count({expr}) or 0 * max({select_metric('up')} == 1)"


def query_firing_alerts(*matchers: str) -> str:
    selector = ", ".join(['alertstate="firing"', 'namespace=~"$namespace"', 'kafka_cluster="$cluster"', *matchers])
    return f"max by (alertname, severity, owner, consumer_group, topic) (ALERTS{{{selector}}})"
