// Package pebblehooks holds every use that the engine makes of what Pebble does not
// document: the names and bytes of its files, and what it does after an error. Each
// assumption has a test here, so a new Pebble that changes one fails in this package.
// docs/design.md lists them.
//
// The package knows nothing of streams.
package pebblehooks
