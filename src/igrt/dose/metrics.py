"""The names of dose-volume metrics."""

import re
from dataclasses import dataclass

from igrt.errors import IgrtError

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"


@dataclass(frozen=True)
class Metric:
    kind: str
    """``mean``, ``min``, ``max``, ``dose_at_percent``, ``dose_at_cc``, ``percent_at_dose`` or ``cc_at_dose``."""
    value: float = 0

    @classmethod
    def parse_name(cls, name: str) -> "Metric":
        text = re.sub(r"[\s_()\[\]]", "", name.casefold()).replace(",", ".")
        text = re.sub(r"cm\^?[3³]|ml", "cc", text)
        if match := re.fullmatch(r"d?(mean|min|max)(?:imum)?(?:dose)?(?:gy)?", text):
            return cls(match[1])
        if match := re.fullmatch(rf"d{_NUMBER}(cc|%|)(?:gy)?", text):
            if match[2] == "cc" or float(match[1]) <= 100:
                return cls("dose_at_cc" if match[2] == "cc" else "dose_at_percent", float(match[1]))
        elif match := re.fullmatch(rf"v{_NUMBER}(?:gy(cc|%|percent)?)?", text):
            return cls("cc_at_dose" if match[2] == "cc" else "percent_at_dose", float(match[1]))
        raise IgrtError(
            f"{name!r} is not a dose metric. Use a name like Dmean, Dmax, D95, D0.03cc, V20Gy or V20Gy[cc]."
        )

    @property
    def name(self) -> str:
        patterns = {"dose_at_percent": "D{:g}", "dose_at_cc": "D{:g}cc"}
        return patterns.get(self.kind, "V{:g}Gy" if self.kind.endswith("dose") else f"D{self.kind}").format(self.value)

    @property
    def unit(self) -> str:
        return {"percent_at_dose": "%", "cc_at_dose": "cc"}.get(self.kind, "Gy")

    @property
    def key(self) -> str:
        """The name in JSON and CSV, such as ``d95_gy``."""
        return f"{self.name}_{self.unit.replace('%', 'percent')}".lower()


DEFAULT_METRICS = tuple(map(Metric.parse_name, ("Dmin", "Dmax", "Dmean", "D99", "D95", "D5", "D1", "D0.03cc")))
