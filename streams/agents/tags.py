"""The tags that readers put on events, for rules to match."""

# numbat's own.
NETWORK = "network"
TOOL_ERROR = "tool_error"
PERMISSION_MODE_ELEVATED = "permission_mode_elevated"

SEARCH = "search"
"""A `file.read` by a tool that prints matching lines. Its path may be a folder or a glob."""
EDIT = "edit"
"""A `file.write` whose `content` is only the text that was put in."""
SANDBOX_DISABLED = "sandbox_disabled"
SQL = "sql"
PYTHON = "python"
REPOSITORY = "repository"

ARGUMENTS_UNREAD = "arguments_unread"
COMMAND_UNMAPPED = "command_unmapped"
CHANGE_UNMAPPED = "change_unmapped"
RECORD_UNREAD = "record_unread"
UNREAD_REASONS = {
    ARGUMENTS_UNREAD: "arguments missing or broken in the log",
    COMMAND_UNMAPPED: "command or code of an unmapped tool",
    CHANGE_UNMAPPED: "unmapped tool that may change, send or delete something",
    RECORD_UNREAD: "part of the log that was not understood",
}
"""The tags that keep an event from counting as clean."""
