"""Effects of a request's context, such as the device or the hour."""
