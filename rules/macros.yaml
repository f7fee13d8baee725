IS_COMMAND: event.event_type == "command.exec" || event.source_type == "otel" && event.event_type == "command.result"
