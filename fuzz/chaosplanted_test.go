package fuzz

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// chaosPlantedFaults each spoil the verdicts on their way to the store, and must be reported under some rules.
var chaosPlantedFaults = map[string]struct {
	spoil  func(*protocol.Verdict)
	breaks []string
}{
	"missing fence":  {func(v *protocol.Verdict) { v.Outcome = "" }, []string{ruleFence, ruleAborted}},
	"missing notice": {func(v *protocol.Verdict) { v.Void = false }, []string{ruleFold}},
}

type faultyStore struct {
	protocol.Store
	spoil func(*protocol.Verdict)
}

func (s faultyStore) spoiled(verdicts []protocol.Verdict) []protocol.Verdict {
	verdicts = slices.Clone(verdicts)
	for i := range verdicts {
		s.spoil(&verdicts[i])
	}
	return verdicts
}

func (s faultyStore) Resolve(ctx context.Context, id streambed.StreamID, verdicts []protocol.Verdict) error {
	return s.Store.Resolve(ctx, id, s.spoiled(verdicts))
}

func (s faultyStore) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	effects.Verdicts = s.spoiled(effects.Verdicts)
	return s.Store.Stage(ctx, id, task, effects)
}

// TestChaosCatchesPlantedFaults tests the audit. It has no kills and no proxy, so the planted fault is the only one.
func TestChaosCatchesPlantedFaults(t *testing.T) {
	for name, fault := range chaosPlantedFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, address := serveChaosStore(t)
			server, direct := startChaosServer(t)
			startChaosFleet(t, direct, new(chaosAudience), 1, chaosWorker{Kind: "grpc", Store: address, Temporal: server.Address, Namespace: server.Namespace, Planted: name})
			operator := startChaosOperator(t, direct, server.Namespace, store)
			operator.await(func(a *chaosAudit) bool {
				return a.events["reset undid an activity"]+a.events["retry undid an activity"] > 0 && isCaught(a, fault.breaks)
			})
			operator.finish()

			streams, _ := dialChaos(t, server, faultyStore{store, fault.spoil})
			audit := operator.audit(streams)
			require.True(t, isCaught(audit, fault.breaks), "the audit found only %v", audit.findings)
			for rule, findings := range audit.findings {
				t.Logf("%d against %q, such as %s", len(findings), rule, findings[0])
			}
		})
	}
}

func isCaught(a *chaosAudit, rules []string) bool {
	return !slices.ContainsFunc(rules, func(rule string) bool { return len(a.findings[rule]) == 0 })
}
