// Package doctest type-checks every Go block in README.md and docs/ against the module as it is.
//
// A block is a whole program, or declarations, or the statements of a function that returns an error.
// A whole program stands alone. The others need no imports, may leave variables unused, and see:
//
//   - this module's packages, and what testdata/prelude.go imports and declares;
//   - what the file in testdata that is named after the page declares, if there is one;
//   - what the page's earlier blocks declare;
//   - ctx, which on each line is a context.Context or a workflow.Context, whichever fits.
package doctest
