from policies.kinds import RecordKind

KIND = RecordKind(facts={}, keys=("fields",))
