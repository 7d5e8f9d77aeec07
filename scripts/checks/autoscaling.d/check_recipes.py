"""Usage: check_recipes.py KEDA_MODULE_ZIP KUBERNETES_MODULE_ZIP, from the repository's root."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import jsonschema
import yaml

Document = dict[str, Any]

RECIPE_DIRECTORY = Path("deploy/autoscaling")
HPA_SCHEMA = "#/components/schemas/io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler"

# The values of one replica at 0 to 10 minutes, in promtool's notation.
CURRENT_POLLS = "0+60x10"
STOPPED_POLLS = "0x10"
ABSENT = "4x8 stale"

# Each case has the desired count and last poll time of each replica, and the expected results.
CASES: dict[str, tuple[list[tuple[str, str]], list[int]]] = {
    "one replica": ([("4x10", CURRENT_POLLS)], [4]),
    "two replicas": ([("4x10", CURRENT_POLLS), ("4x10", CURRENT_POLLS)], [4]),
    "replicas that disagree": ([("3x10", CURRENT_POLLS), ("4x10", CURRENT_POLLS)], [4]),
    "one of two replicas restarted": ([("4x10", CURRENT_POLLS), (ABSENT, CURRENT_POLLS)], [4]),
    "one of two replicas stopped polling": ([("4x10", CURRENT_POLLS), ("9x10", STOPPED_POLLS)], [4]),
    "the only replica restarted": ([(ABSENT, CURRENT_POLLS)], []),
    "the only replica stopped polling": ([("4x10", STOPPED_POLLS)], []),
    "no replica": ([], []),
}


def load_recipe(name: str) -> Document:
    return dict(yaml.safe_load((RECIPE_DIRECTORY / name).read_text()))


def read_module_file(zip_path: str, path: str) -> bytes:
    with zipfile.ZipFile(zip_path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(f"/{path}"))
        return archive.read(name)


def forbid_unknown_fields(schema: Document) -> Document:
    """Gives one schema object the strictness of the API server's `fieldValidation=Strict`."""
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def validate_manifest(manifest: Document, schema: Document) -> None:
    validator = jsonschema.Draft4Validator(json.loads(json.dumps(schema), object_hook=forbid_unknown_fields))
    validator.validate(manifest)
    misspelled = manifest | {"spec": manifest["spec"] | {"minimumReplicas": 1}}
    assert not validator.is_valid(misspelled), f"the schema of {manifest['kind']} accepts an unknown field"


def render_adapter_query(hpa: Document, adapter_values: Document) -> str:
    """Expands the rule's template as prometheus-adapter does for the metric of `hpa`."""
    metric = hpa["spec"]["metrics"][0]["external"]["metric"]
    (rule,) = (rule for rule in adapter_values["rules"]["external"] if rule["seriesQuery"] == metric["name"])
    matchers = ",".join(f'{name}="{value}"' for name, value in metric["selector"]["matchLabels"].items())
    template: str = rule["metricsQuery"]
    return template.replace("<<.Series>>", metric["name"]).replace("<<.LabelMatchers>>", matchers)


def build_query_test(name: str, queries: list[str]) -> Document:
    replicas, expected_values = CASES[name]
    series = {}
    for index, (desired_counts, poll_times) in enumerate(replicas):
        labels = f'kafka_cluster="default",job="kfresh",instance="kfresh-{index}"'
        series[f'kfresh_consumer_desired_members{{{labels},consumer_group="billing"}}'] = desired_counts
        series[f'kfresh_consumer_desired_members{{{labels},consumer_group="search"}}'] = "50x10"
        series[f"kfresh_last_poll_timestamp_seconds{{{labels}}}"] = poll_times
        series[f"kfresh_poll_interval_seconds{{{labels}}}"] = "15x10"
    samples = [{"labels": "{}", "value": value} for value in expected_values]
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": selector, "values": values} for selector, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "10m59s", "exp_samples": samples} for query in queries],
    }


def check_recipes(keda_zip: str, kubernetes_zip: str) -> None:
    scaled_object, hpa = load_recipe("keda.yaml"), load_recipe("hpa.yaml")
    crd = yaml.safe_load(read_module_file(keda_zip, "config/crd/bases/keda.sh_scaledobjects.yaml"))
    versions = {f"{crd['spec']['group']}/{version['name']}": version for version in crd["spec"]["versions"]}
    validate_manifest(scaled_object, versions[scaled_object["apiVersion"]]["schema"]["openAPIV3Schema"])
    openapi_path = f"api/openapi-spec/v3/apis__{hpa['apiVersion'].replace('/', '__')}_openapi.json"
    openapi = json.loads(read_module_file(kubernetes_zip, openapi_path))
    validate_manifest(hpa, {"allOf": [{"$ref": HPA_SCHEMA}], "components": openapi["components"]})

    # The CRD accepts any trigger metadata, so its keys are compared with the scaler's struct tags.
    metadata = scaled_object["spec"]["triggers"][0]["metadata"]
    scaler_source = read_module_file(keda_zip, "pkg/scalers/prometheus_scaler.go").decode()
    for key in metadata:
        assert f'keda:"name={key},' in scaler_source, f"KEDA's Prometheus scaler has no key {key}"
    assert metadata["ignoreNullValues"] == "false", "KEDA would read an absent series as 0"
    assert "fallback" not in scaled_object["spec"], "a fallback would change the replica count"

    queries = [metadata["query"], render_adapter_query(hpa, load_recipe("prometheus-adapter-values.yaml"))]
    with tempfile.NamedTemporaryFile("w") as file:
        yaml.safe_dump({"tests": [build_query_test(name, queries) for name in CASES]}, file)
        file.flush()
        subprocess.run(["promtool", "test", "rules", file.name], check=True)


if __name__ == "__main__":
    check_recipes(*sys.argv[1:])
