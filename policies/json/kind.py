from policies.kinds import RecordKind

KIND = RecordKind(verdict="policies.json.records:JsonVerdict", facts={}, keys=("fields",))
