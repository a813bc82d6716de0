// Package storetest is the conformance suite of [protocol.Store]. It uses only
// that interface, and asks only what its doc comments promise.
//
//	func TestConformance(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) func() streambed.Store {
//			dir := t.TempDir()
//			return func() streambed.Store {
//				store, err := engine.Open(dir, engine.Options{})
//				require.NoError(t, err)
//				return store
//			}
//		})
//	}
package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streambed/streambed"
)

// patience bounds one check, so that a store that hangs fails by name.
const patience = time.Minute

// A check is one promise of the interface.
type check struct {
	name string
	run  func(*testing.T, *fixture)
}

// Run checks a store, as subtests of t.
//
// Each subtest calls prepare for empty storage of its own. The function that
// prepare returns opens a store on that storage; called again after the store's
// Close, it opens the same data. The suite closes every store that it opens.
func Run(t *testing.T, prepare func(t *testing.T) (open func() streambed.Store)) {
	for _, topic := range []struct {
		name   string
		checks []check
	}{
		{"Names", nameChecks},
		{"Append", appendChecks},
		{"Anonymous", anonymousChecks},
		{"Write", writeChecks},
		{"Expiry", expiryChecks},
		{"Limits", limitChecks},
		{"Notices", noticeChecks},
		{"Standing", standingChecks},
		{"Attempts", attemptChecks},
		{"Verdicts", verdictChecks},
		{"Work", workChecks},
		{"Read", readChecks},
		{"Follow", followChecks},
		{"CatchUp", catchUpChecks},
		{"Lifecycle", lifecycleChecks},
		{"Erasure", erasureChecks},
		{"Stages", stageChecks},
		{"Looks", lookChecks},
		{"Status", statusChecks},
		{"Pins", pinChecks},
		{"OtherReaders", otherReaderChecks},
		{"SubAgents", subAgentChecks},
		{"Policies", policyChecks},
		{"Gaps", gapChecks},
		{"Runs", runChecks},
		{"Rollback", rollbackChecks},
		{"Epochs", epochChecks},
		{"Loss", lossChecks},
		{"Carry", carryChecks},
		{"Resume", resumeChecks},
		{"Import", importChecks},
		{"Owners", ownerChecks},
		{"Inspect", inspectChecks},
		{"Channels", channelChecks},
		{"Listeners", listenerChecks},
		{"Subscriptions", subscriptionChecks},
		{"Concurrency", concurrencyChecks},
	} {
		t.Run(topic.name, func(t *testing.T) {
			for _, c := range topic.checks {
				t.Run(c.name, func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					f := &fixture{t: t, ctx: ctx, open: prepare(t)}
					f.start()
					defer func() { assert.NoError(t, f.Close()) }()
					f.id = f.create(fixtureName).ID
					c.run(t, f)
				})
			}
		})
	}
}
