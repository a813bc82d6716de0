// Package doctest type-checks every Go block in README.md and docs/ against the module as it is.
// It also runs the programs of the README and the tutorial on a real Temporal server. With the build
// tag node, the tutorial's page runs in Chromium.
//
// A block is a whole file, or declarations, or the statements of a function that returns an error.
// A whole file sees only what the page's earlier whole files declare. The others need no imports, may
// leave variables unused, and see:
//
//   - this module's packages, and what testdata/prelude.go imports and declares;
//   - what the file in testdata that is named after the page declares, if there is one;
//   - what the page's earlier blocks declare;
//   - ctx, which on each line is a context.Context or a workflow.Context, whichever fits.
package doctest
