"""Labels, read as `tamis eval` reads them, for records that have no verdict to be joined to."""

from typing import Any

from policies.distill.targets import Targets, from_labels
from policies.tuning.labels import Label, LabelBook


class Labels(LabelBook):
    def of(self, identifier: str) -> tuple[Targets, str | None]:
        """What the files say of a record, and the group that they name."""
        label = self._labels.get(identifier) or Label(identifier)
        return from_labels(label.name, label.values, self.policy), label.group

    def inside(self, record: dict[str, Any], place: str) -> Targets:
        """What the record's own label fields say."""
        self._add(place, {field: record.get(field) for field in self.fields.values()}, place, in_records=True)
        return from_labels(place, self._labels.pop(place, Label(place)).values, self.policy) if self.fields else {}
