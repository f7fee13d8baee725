"""Students: small heads on a static encoder, fitted to the questions of a policy."""
