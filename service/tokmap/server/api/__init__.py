"""The operations: functions from a request's bytes to its reply's, by protocol."""
