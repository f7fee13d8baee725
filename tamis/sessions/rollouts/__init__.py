"""Why a rollout passed or failed: picks the parts worth a look, and asks a policy about each."""
