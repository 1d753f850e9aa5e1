"""The operator's HTTP ports, on loopback."""

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from slicewright.lab.processes import reserve_port


class Port:
    def __init__(self):
        self._holder = reserve_port()
        self.address = f"127.0.0.1:{self._holder.getsockname()[1]}"
        self.flags = (f"--health-probe-bind-address={self.address}", f"--metrics-bind-address={self.address}")

    def __del__(self):
        self._holder.close()

    def get(self, path, **query):
        """The code and the text. The code is 0 while nothing listens."""
        try:
            reply = urllib3.request("GET", f"http://{self.address}{path}", fields=query, retries=False, timeout=30)
        except urllib3.exceptions.HTTPError:
            return 0, ""
        return reply.status, reply.data.decode()

    def samples(self):
        return [each for family in text_string_to_metric_families(self.get("/metrics")[1]) for each in family.samples]

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        name = f"slicewright_{name}"
        found = [each.value for each in self.samples() if each.name == name and labels.items() <= each.labels.items()]
        return sum(found) if found else None
