// Package foreigntest runs the TypeScript producer of docs/other-languages.md in a real
// worker, under a Go workflow. It needs Node.js 22.18 or later, which runs TypeScript as it is.
//
//	npm ci --prefix internal/foreigntest/testdata --ignore-scripts
//	go test -tags node ./internal/foreigntest
//
// The packages go under testdata because one of them has Go files, which would break ./... anywhere else.
package foreigntest
