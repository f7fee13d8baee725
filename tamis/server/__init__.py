"""The HTTP server of `tamis serve`."""
