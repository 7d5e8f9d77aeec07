"""Variables, links and defaults common to all dashboards."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, DatasourceVariable, QueryVariable
from grafana_foundation_sdk.models import dashboard as model

from query import TARGET

DATASOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
TITLES = {
    "overview": "Overview",
    "group": "Group",
    "topic": "Topic",
    "ordering": "Ordering",
    "slo": "SLO",
    "health": "Health",
}
# Links carry only these. A topic variable allows "All" on some dashboards and a single value on others.
COMMON_VARIABLES = "&".join(
    f"${{{name}:queryparam}}" for name in ("datasource", "job", "instance", "namespace", "cluster")
)


def build_single_variable(name: str, label: str, selector: str) -> QueryVariable:
    return (
        QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .allow_custom_value(False)
    )


def build_multi_variable(name: str, label: str, selector: str) -> QueryVariable:
    everything = model.VariableOption(selected=True, text="All", value="$__all")
    return (
        build_single_variable(name, label, selector).multi(True).include_all(True).all_value(".*").current(everything)
    )


def build_link(uid: str, variable: str, column: str) -> dict[str, str]:
    """Links a table cell to dashboard `uid`, setting `variable` to the value of `column`."""
    chosen = f"var-{variable}=${{__data.fields.{column}:percentencode}}"
    return {
        "title": f"Open the {uid} dashboard",
        "url": f"/d/kfresh-{uid}?{COMMON_VARIABLES}&{chosen}&${{__url_time_range}}",
    }


def build_header_link(uid: str) -> DashboardLink:
    link = DashboardLink(TITLES[uid]).type(model.DashboardLinkType.LINK).icon("dashboard")
    return link.url(f"/d/kfresh-{uid}?{COMMON_VARIABLES}").keep_time(uid != "slo")


def create_dashboard(uid: str, description: str) -> Dashboard:
    return (
        Dashboard(f"kfresh / {TITLES[uid]}")
        .uid(f"kfresh-{uid}")
        .description(description)
        .tags(["kfresh", "kafka"])
        .readonly()
        .refresh("1m")
        .time("now-3h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links([build_header_link(other) for other in TITLES if other != uid])
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(build_multi_variable("job", "job", "kfresh_up").all_value(".+"))
        .with_variable(build_multi_variable("namespace", "namespace", 'kfresh_up{job=~"$job"}'))
        .with_variable(
            build_multi_variable("instance", "instance", 'kfresh_up{job=~"$job", namespace=~"$namespace"}').all_value(
                ".+"
            )
        )
        .with_variable(build_single_variable("cluster", "kafka_cluster", f"kfresh_up{{{TARGET}}}"))
    )
