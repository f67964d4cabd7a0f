"""The chart's Grafana dashboard, and a stand-in for Grafana."""

import itertools
import json
import re
import time

from tests.support.chart import CHART

DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_bytes())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if "targets" in panel}
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}


class Viewer:
    """Stands in for Grafana: it fills in the variables, and names columns and values as a panel says."""

    def __init__(self, server, **chosen):
        self._server, self.seen = server, set()
        values = {name: chosen.get(name, VARIABLES[name]["allValue"]) for name in ("namespace", "cluster")}
        self._values = values | {"__range": "5m", "__rate_interval": "1m"}

    def _filled(self, query):
        return re.sub(r"\$(\w+)", lambda name: self._values[name[1]], query)

    def options(self, variable):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", VARIABLES[variable]["query"]).groups()
        return set(self._server.get(f"label/{label}/values", **{"match[]": self._filled(selector)}))

    def _result(self, title):
        self.seen.add(title)
        (target,) = PANELS[title]["targets"]
        if target.get("instant"):
            return self._server.query(self._filled(target["expr"]))
        now = time.time()
        span = {"start": now - 240, "end": now, "step": 0.5}
        return self._server.get("query_range", query=self._filled(target["expr"]), **span)["result"]

    def number(self, title):
        result = self._result(title)
        assert len(result) <= 1
        if not result:
            return None
        _, last = result[0].get("value") or result[0]["values"][-1]
        return float(last)

    def table(self, title):
        """Each row's value, by its cells in the order of the columns."""
        columns = [name for name in PANELS[title]["transformations"][0]["options"]["indexByName"] if name != "Value"]
        result = self._result(title)
        assert all(series["metric"].keys() <= set(columns) for series in result)
        return {tuple(series["metric"].get(name) for name in columns): float(series["value"][1]) for series in result}

    def timeline(self, title):
        """The states that each cluster went through."""
        names = PANELS[title]["fieldConfig"]["defaults"]["mappings"][0]["options"]
        went_through = {}
        for series in self._result(title):
            states = (names[value]["text"] for _, value in series["values"])
            went_through[series["metric"]["cr_name"]] = [state for state, _ in itertools.groupby(states)]
        return went_through
