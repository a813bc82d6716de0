// Package sdkhooks holds every use that the provider makes of behaviour which the
// Temporal Go SDK does not document. Each has a test here, so a new SDK that
// changes one fails in this package. docs/design.md lists them.
//
// The package knows nothing of streams.
package sdkhooks
