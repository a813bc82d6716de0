// Package tracetest tests the provider's spans with OpenTelemetry, on a real server.
// It is a module of its own, so that the library's go.mod does not name OpenTelemetry.
package tracetest
