// Package nodetest holds the tests that need Node.js 22 or later, Chromium and Firefox: the
// Durable Streams conformance suite, the chat clients and the pages. Each Go test
// starts what is to be tested, and runs one vitest file against it.
//
//	npm ci --prefix internal/nodetest
//	go test -tags node ./internal/nodetest
//
// CHROMIUM and FIREFOX name the browsers, if they are not chromium and firefox-esr on the PATH.
// SCREENSHOTS names a directory for pictures of the pages.
package nodetest
