package providertest_test

import (
	"context"
	"fmt"
	"testing"
)

// An exampleT stands in for the test that an example does not have. Its failures spoil the output.
type exampleT struct {
	testing.TB
	end func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (t *exampleT) Cleanup(f func())                { t.end = f }
